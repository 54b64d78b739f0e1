/* Changes requests member by member, guided by the interface, since few changes of bytes leave JSON that parses. */
#include <ctype.h>

#include "lib/buffer.h"
#include "lib/embed.h"
#include "lib/json.h"
#include "tests/fuzz/fuzz.h"
#include "tests/tools/made_time.h"

#define MAX_STRING_BYTES 600

EMBED_FILE(fuzzed_interface, SRCDIR "/proto/io.pmud.varlink");

static uint64_t state;

#define PICK(choices) (choices)[random_below(&state, LENGTH_OF(choices))]

static bool one_in(uint64_t chances)
{
    return random_below(&state, chances) == 0;
}

static json_t *new_integer(void)
{
    static const json_int_t edges[] = {0, 1, 5000000, 10 * NS_PER_MS, NS_PER_S, INT32_MAX, UINT32_MAX, INT64_MAX / 4};
    if (one_in(4))
        return json_integer((one_in(2) ? INT64_MAX : INT64_MIN) >> random_below(&state, 1 + random_below(&state, 64)));
    return json_integer(PICK(edges) + (one_in(2) ? 0 : (int)random_below(&state, 4) - 2));
}

static json_t *changed_string(const char *old)
{
    static const char *const words[] = {
        "made-up", "system", "mine", "all",  "1m",   "10ms",   "3650d", "1ns",    "-15m",     "@0",     "now",
        "load",    "-",      "/web", "/",    "*",    "cycles", "ipc",   "0-3",    "socket",   "node",   "core",
        "cpu",     "cgroup", "pid",  "perf", "bpf",  "off",    "phase", "repeat", "sessions", "events", "targets",
        "marks",   "faults", "a",    "",     "rate", "memory", "fp",    "auto"};
    if (!old || one_in(2))
        return json_string(PICK(words));
    char text[MAX_STRING_BYTES];
    size_t length = strnlen(old, sizeof(text));
    memcpy(text, old, length);
    return json_stringn(text, LLVMFuzzerMutate((uint8_t *)text, length, sizeof(text))) ?: json_string("");
}

/* Of the type whose spelling starts here. */
static json_t *new_value(const char *type)
{
    type += *type == '?';
    if (text_after(type, "[]"))
        return json_pack("[o]", new_value(type + 2));
    if (text_after(type, "int"))
        return new_integer();
    if (text_after(type, "bool"))
        return json_boolean(!one_in(4));
    if (text_after(type, "float"))
        return json_real(1e300);
    return isupper((unsigned char)*type) && !text_after(type, "Scope") ? json_object() : changed_string(NULL);
}

/* Sets one of the members that the interface declares after this heading. */
static void add_member(json_t *object, const char *heading)
{
    const char *start = strstr(fuzzed_interface, heading), *colon = NULL;
    size_t depth = 1, seen = 0;
    for (const char *at = start ? start + strlen(heading) : ""; *at && depth > 0; at++) {
        at = *at == '#' ? strchr(at, '\n') : at;
        depth += (*at == '(') - (*at == ')');
        colon = *at == ':' && one_in(++seen) ? at : colon;
    }
    if (!colon)
        return;
    for (start = colon; isalnum((unsigned char)start[-1]) || start[-1] == '_';)
        start--;
    SCOPED(free) char *name = xstrndup(start, colon - start);
    json_object_set_new(object, name, new_value(colon + 2));
}

static json_t *changed(json_t *value, const char *heading);

static void change_object(json_t *object, const char *heading)
{
    if (json_object_size(object) == 0 || one_in(3)) {
        add_member(object, heading);
        return;
    }
    void *member = json_object_iter(object);
    for (size_t skipped = random_below(&state, json_object_size(object)); skipped > 0; skipped--)
        member = json_object_iter_next(object, member);
    const char *key = json_object_iter_key(member);
    const char *type = text_equal(key, "select")    ? "type Selection ("
                       : text_equal(key, "samples") ? "type ProfileSamples ("
                       : text_equal(key, "frames")  ? "type ProfileFrame ("
                       : text_equal(key, "threads") ? "type ProfileThread ("
                                                    : "type SessionSpec (";
    if (one_in(8))
        json_object_del(object, key);
    else
        json_object_iter_set_new(object, member, changed(json_object_iter_value(member), type));
}

static void change_array(json_t *array, const char *heading)
{
    size_t index = random_below(&state, json_array_size(array) + 1);
    if (index == json_array_size(array))
        json_array_append_new(array, changed(json_array_get(array, 0), heading));
    else if (one_in(6))
        json_array_remove(array, index);
    else
        json_array_set_new(array, index, changed(json_array_get(array, index), heading));
}

/* A new value. `heading` declares the members of an object here. */
static json_t *changed(json_t *value, const char *heading)
{
    static const char *const types[] = {"int", "bool", "float", "string", "Object", "[]int", "[]string", "[][]int"};
    if (!value || one_in(20))
        return one_in(8) ? json_null() : new_value(PICK(types));
    if (json_is_string(value))
        return changed_string(json_string_value(value));
    if (json_is_boolean(value))
        return json_boolean(json_is_false(value));
    json_t *copy = json_deep_copy(value);
    if (json_is_object(copy))
        change_object(copy, heading);
    else if (json_is_array(copy))
        change_array(copy, heading);
    else
        json_decref(EXCHANGE(copy, new_integer()));
    return copy;
}

static void change_call(json_t *call)
{
    const char *method = strrchr(json_get_string(call, "method") ?: "", '.');
    SCOPED(free) char *heading = xasprintf("method %s(", method ? method + 1 : "");
    if (one_in(16))
        json_object_set_new(call, one_in(4) ? "oneway" : "more", json_boolean(one_in(2)));
    else
        json_object_set_new(call, "parameters", changed(json_object_get(call, "parameters"), heading));
}

/* Where some message of the input starts. */
static size_t pick_message(const uint8_t *data, size_t size)
{
    size_t start = 0, seen = 1;
    for (size_t i = 1; i < size; i++)
        start = data[i - 1] == '\0' && one_in(++seen) ? i : start;
    return start;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    state = seed;
    size_t start = pick_message(data, size), end = start + strnlen((char *)data + start, size - start);
    SCOPED(json_decref) json_t *call = json_loadb((char *)data + start, end - start, 0, NULL);
    if (!json_is_object(call) || one_in(8))
        return LLVMFuzzerMutate(data, size, capacity);
    change_call(call);
    SCOPED(free) char *text = json_dumps(call, JSON_COMPACT);
    SCOPED(buffer_done) Buffer input = {0};
    buffer_add_bytes(&input, (char *)data, start);
    if (start == 0 && (data[0] == ' ') != one_in(16))
        buffer_add_char(&input, ' ');
    buffer_add(&input, text);
    buffer_add_bytes(&input, (char *)data + end, size - end);
    memcpy(data, input.items, MIN(input.count, capacity));
    return MIN(input.count, capacity);
}

/* The first messages of one input, and the last of another. */
size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second, size_t second_size,
                                 uint8_t *out, size_t capacity, unsigned seed)
{
    state = seed;
    size_t head = MIN(pick_message(first, first_size) ?: first_size, capacity);
    size_t start = pick_message(second, second_size), tail = MIN(second_size - start, capacity - head);
    memcpy(out, first, head);
    memcpy(out + head, second + start, tail);
    return head + tail;
}
