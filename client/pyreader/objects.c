#include "client/pyreader/objects.h"

#include "lib/buffer.h"
#include "lib/text.h"

#define MAX_CHARACTERS 1000
#define MAX_DICT_ENTRIES 4096
#define WORD sizeof(uint64_t)

enum {
    TYPE_FLAGS = 168,
    TYPE_DICT_OFFSET = 288,
    STRING_LENGTH = 16,
    STRING_STATE = 32,
    DICT_KEYS = 32,
    DICT_VALUES = 40,
    SET_MASK = 32,
    SET_TABLE = 40,
    SET_ENTRY_BYTES = 16,
};

enum {
    TYPE_HAS_INLINE_VALUES = 1 << 2,
    TYPE_HAS_MANAGED_DICT = 1 << 4,
    TYPE_IS_STRING = 1 << 28,
    TYPE_IS_DICT = 1 << 29,
};

uint64_t object_type(PythonRuntime *runtime, uint64_t object)
{
    return remote_word(&runtime->memory, object + OBJECT_TYPE);
}

static uint64_t type_flags(PythonRuntime *runtime, uint64_t object)
{
    return remote_word(&runtime->memory, object_type(runtime, object) + TYPE_FLAGS);
}

uint64_t object_in_slot(PythonRuntime *runtime, uint64_t slot)
{
    return remote_word(&runtime->memory, slot) & ~UINT64_C(3);
}

static void add_character(Buffer *text, uint32_t character)
{
    /* Python gives the bytes of a file's name that are not UTF-8 as these surrogates. */
    bool raw = character >= 0xdc80 && character <= 0xdcff;
    if (character < 0x80 || raw) {
        buffer_add_char(text, character ? (char)character : '?');
        return;
    }
    int following = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
    buffer_add_char(text, (char)(0xff80 >> following | character >> 6 * following));
    while (following-- > 0)
        buffer_add_char(text, (char)(0x80 | (character >> 6 * following & 0x3f)));
}

char *object_text(PythonRuntime *runtime, uint64_t object)
{
    RemoteMemory *memory = &runtime->memory;
    if (!(type_flags(runtime, object) & TYPE_IS_STRING))
        return NULL;
    uint32_t state = remote_int(memory, object + STRING_STATE);
    size_t width = state >> 2 & 7, length = MIN(remote_word(memory, object + STRING_LENGTH), MAX_CHARACTERS);
    bool compact = state >> 5 & 1, ascii = state >> 6 & 1;
    if (width != 1 && width != 2 && width != 4)
        return NULL;
    uint64_t data = object + (compact && ascii ? runtime->layout.ascii_data : runtime->layout.unicode_data);
    uint8_t bytes[MAX_CHARACTERS * sizeof(uint32_t)];
    if (!remote_read(memory, compact ? data : remote_word(memory, data), bytes, length * width))
        return NULL;

    Buffer text = {0};
    for (size_t i = 0; i < length; i++) {
        uint32_t character = 0;
        memcpy(&character, bytes + i * width, width);
        add_character(&text, character);
    }
    buffer_add_char(&text, '\0');
    return text.items;
}

typedef struct {
    uint64_t first_key; /* Its address. Each value follows its key. */
    size_t count, stride;
} DictEntries;

/* The entries follow a header and an index. They hold a hash before the key, except from 3.11 if all keys are str. */
static DictEntries read_keys(PythonRuntime *runtime, uint64_t keys)
{
    RemoteMemory *memory = &runtime->memory;
    if (runtime->layout.minor < 11) {
        uint64_t slots = remote_word(memory, keys + 8), width = slots <= 0xff ? 1 : slots <= 0xffff ? 2 : 4;
        return (DictEntries){keys + 40 + slots * width + WORD, remote_word(memory, keys + 32), 3 * WORD};
    }
    uint64_t index_bytes = UINT64_C(1) << (remote_byte(memory, keys + 9) & 63);
    size_t hash_bytes = remote_byte(memory, keys + 10) == 0 ? WORD : 0;
    return (DictEntries){keys + 32 + index_bytes + hash_bytes, remote_word(memory, keys + 24), 2 * WORD + hash_bytes};
}

/* Instances of a class share their keys, and then `values` is an array of their own. Otherwise it is 0. */
static uint64_t look_up(PythonRuntime *runtime, uint64_t keys, uint64_t values, const char *name)
{
    RemoteMemory *memory = &runtime->memory;
    DictEntries entries = read_keys(runtime, keys);
    for (size_t i = 0; i < MIN(entries.count, MAX_DICT_ENTRIES); i++) {
        uint64_t place = entries.first_key + i * entries.stride, key = remote_word(memory, place);
        if (remote_word(memory, key + STRING_LENGTH) != strlen(name))
            continue;
        SCOPED(free) char *text = object_text(runtime, key);
        if (text_equal(text, name))
            return remote_word(memory, values ? values + runtime->layout.values_items + i * WORD : place + WORD);
    }
    return 0;
}

uint64_t object_item(PythonRuntime *runtime, uint64_t dict, const char *key)
{
    RemoteMemory *memory = &runtime->memory;
    if (!(type_flags(runtime, dict) & TYPE_IS_DICT))
        return 0;
    return look_up(runtime, remote_word(memory, dict + DICT_KEYS), remote_word(memory, dict + DICT_VALUES), key);
}

uint64_t object_attribute(PythonRuntime *runtime, uint64_t object, const char *name)
{
    RemoteMemory *memory = &runtime->memory;
    int minor = runtime->layout.minor;
    uint64_t type = object_type(runtime, object), flags = type_flags(runtime, object);
    if (minor < 11 || !(flags & TYPE_HAS_MANAGED_DICT)) {
        int64_t offset = remote_word(memory, type + TYPE_DICT_OFFSET);
        return offset > 0 ? object_item(runtime, remote_word(memory, object + offset), name) : 0;
    }
    /* Until something asks for its dict, an instance has only values. Each version keeps them elsewhere. */
    uint64_t dict = remote_word(memory, object - 3 * WORD), values = 0;
    if (minor == 11)
        values = remote_word(memory, object - 4 * WORD);
    else if (minor == 12)
        values = dict & 1 ? dict + 1 : 0;
    else if (!dict && (flags & TYPE_HAS_INLINE_VALUES))
        values = object + remote_word(memory, type + TYPE_BASIC_SIZE);
    if (!values)
        return object_item(runtime, dict, name);
    return look_up(runtime, remote_word(memory, type + runtime->layout.type_shared_keys), values, name);
}

void object_members(PythonRuntime *runtime, uint64_t set, size_t most, RemoteAddresses *members)
{
    RemoteMemory *memory = &runtime->memory;
    uint64_t table = remote_word(memory, set + SET_TABLE), mask = remote_word(memory, set + SET_MASK);
    for (size_t i = 0; table && i <= MIN(mask, 8 * most) && members->count < most; i++) {
        struct {
            uint64_t key;
            int64_t hash; /* -1 where a member was removed. */
        } entry;
        if (!remote_read(memory, table + i * SET_ENTRY_BYTES, &entry, sizeof(entry)))
            return;
        if (entry.key && entry.hash != -1)
            ARRAY_PUSH(*members, entry.key);
    }
}
