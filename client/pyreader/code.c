#include "client/pyreader/code.h"

#include "client/pyreader/objects.h"
#include "lib/text.h"

#define MAX_LINE_TABLE_BYTES (16 << 20)

static void code_free(PythonCode *code)
{
    if (!code)
        return;
    free(code->name);
    free(code->file);
    free(code->module);
    buffer_done(&code->lines);
    map_done(&code->frames);
    free(code);
}
DEFINE_SCOPED(PythonCode, code_free)

void code_cache_clear(CodeCache *cache)
{
    MAP_FOREACH (entry, &cache->by_address)
        code_free(entry->value);
    map_done(&cache->by_address);
    cache->by_address = (Map){0};
}

static bool read_header(PythonRuntime *runtime, uint64_t address, CodeHeader *ret)
{
    const PythonLayout *layout = &runtime->layout;
    RemoteMemory *memory = &runtime->memory;
    *ret = (CodeHeader){.name = remote_word(memory, address + layout->code_name),
                        .file = remote_word(memory, address + layout->code_file),
                        .lines = remote_word(memory, address + layout->code_lines),
                        .first_line = remote_int(memory, address + layout->code_first_line)};
    if (layout->minor >= 11) {
        ret->length = remote_word(memory, address + OBJECT_SIZE);
        ret->first_traceable = remote_int(memory, address + layout->code_first_traceable);
    }
    return object_type(runtime, address) == runtime->code_type;
}

static PythonCode *read_code(PythonRuntime *runtime, const CodeHeader *header)
{
    SCOPED(code_free) PythonCode *code = xcalloc(1, sizeof(*code));
    code->header = *header;
    code->name = object_text(runtime, header->name);
    code->file = object_text(runtime, header->file);
    uint64_t size = remote_word(&runtime->memory, header->lines + OBJECT_SIZE);
    if (!code->name || !code->file || size > MAX_LINE_TABLE_BYTES)
        return NULL;
    ARRAY_RESERVE(code->lines, size + 1);
    code->lines.count = size;
    return remote_read(&runtime->memory, header->lines + BYTES_DATA, code->lines.items, size) ? STEAL(code) : NULL;
}

static bool same_content(const PythonCode *a, const PythonCode *b)
{
    return text_equal(a->name, b->name) && text_equal(a->file, b->file) && a->lines.count == b->lines.count &&
           memcmp(a->lines.items, b->lines.items, a->lines.count) == 0;
}

static CodeRole role_of(const PythonCode *code)
{
    const char *dot = strrchr(code->name, '.'), *name = dot ? dot + 1 : code->name;
    if (text_equal(code->module, "asyncio.base_events") && text_equal(name, "run_forever"))
        return ROLE_EVENT_LOOP;
    if (text_equal(code->module, "threading") && text_equal(name, "_bootstrap"))
        return ROLE_THREAD_START;
    return text_equal(code->module, "selectors") ? ROLE_SELECTOR : ROLE_NONE;
}

static char *module_name(PythonRuntime *runtime, uint64_t globals)
{
    SCOPED(free) char *name = object_text(runtime, object_item(runtime, globals, "__name__"));
    /* multiprocessing's workers run the program's script under this name. */
    return text_equal(name, "__mp_main__") ? xstrdup("__main__") : STEAL(name);
}

PythonCode *code_get(CodeCache *cache, PythonRuntime *runtime, SampleBatch *batch, uint64_t address, uint64_t globals,
                     bool thorough)
{
    PythonCode *known = map_get(&cache->by_address, address);
    if (known && (thorough ? known->compared : known->checked) == cache->round)
        return known;
    CodeHeader header;
    if (!read_header(runtime, address, &header))
        return NULL;
    bool same = known && memcmp(&known->header, &header, sizeof(header)) == 0;
    if (same)
        known->checked = cache->round;
    if (same && !thorough)
        return known;

    SCOPED(code_free) PythonCode *code = read_code(runtime, &header);
    if (!code)
        return NULL;
    if (same && same_content(known, code)) {
        known->compared = cache->round;
        return known;
    }
    code->module = module_name(runtime, globals);
    code->role = role_of(code);
    code->checked = code->compared = cache->round;
    batch->bytes += sizeof(*code) + code->lines.count + strlen(code->name) + strlen(code->file);
    code_free(known);
    map_put(&cache->by_address, address, code);
    return STEAL(code);
}

/* Pairs of bytes: how far the offset moves on, and then the line. In 3.9 the line is that from the new offset on. In
 * 3.10 it is that up to the new offset, and -128 means none. */
static int64_t line_from_pairs(const PythonCode *code, int minor, int64_t offset)
{
    const uint8_t *table = (const uint8_t *)code->lines.items;
    int64_t line = code->header.first_line, end = 0;
    for (size_t i = 0; i + 1 < code->lines.count && end <= offset; i += 2) {
        int8_t step = table[i + 1];
        end += table[i];
        if (minor == 9 ? end <= offset : step != -128)
            line += step;
    }
    return line;
}

/* Six bits a byte, lowest first, while bit 6 is set. The lowest bit of all is the sign. */
static int64_t signed_varint(const uint8_t *bytes, size_t size)
{
    int64_t value = 0;
    for (size_t i = 0; i < MIN(size, 6); i++) {
        value |= (int64_t)(bytes[i] & 63) << 6 * i;
        if (!(bytes[i] & 64))
            break;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

/* From 3.11, an entry starts with the only byte of it that has bit 7. That has its form and its count of instructions.
 * Forms 10 to 12 move the line by 0 to 2, and 13 and 14 by a number that follows. */
static int64_t line_from_locations(const PythonCode *code, int64_t index)
{
    const uint8_t *table = (const uint8_t *)code->lines.items;
    int64_t line = code->header.first_line, end = 0;
    for (size_t i = 0; i < code->lines.count && end <= index; i++) {
        if (!(table[i] & 128))
            continue;
        int form = table[i] >> 3 & 15;
        end += (table[i] & 7) + 1;
        if (form == 13 || form == 14)
            line += signed_varint(table + i + 1, code->lines.count - i - 1);
        else if (form >= 10 && form <= 12)
            line += form - 10;
    }
    return line;
}

/* An instruction that has no line, such as the jump that closes a loop, gets that of the code before it. */
uint32_t code_frame(PythonCode *code, int minor, int32_t index, SampleBatch *batch)
{
    uint64_t key = (uint64_t)index + 2;
    uintptr_t frame = (uintptr_t)map_get(&code->frames, key);
    if (frame)
        return frame;
    int64_t line = minor >= 11 ? line_from_locations(code, index) : line_from_pairs(code, minor, 2 * (int64_t)index);
    frame = batch_frame(batch, code->name, code->file, code->module, line > 0 && line < INT32_MAX ? line : 0);
    map_put(&code->frames, key, (void *)frame);
    return frame;
}
