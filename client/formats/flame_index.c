#include "client/formats/flame_index.h"

#include "client/formats/gzip.h"
#include "lib/text.h"

enum {
    INDEX_NAMES,
    INDEX_DEPTH,
    INDEX_NAME,
    INDEX_NOW,
    INDEX_BEFORE,
    INDEX_MEMBERS
};

static Buffer *next_element(Buffer *array)
{
    if (array->count > 0)
        buffer_add_char(array, ',');
    return array;
}

/* `numbers` goes from a label to its index plus 1. */
static int64_t number_of_name(const CallNode *call, Map *numbers, Buffer *names)
{
    if (!call->frame)
        return -1;
    uintptr_t number = (uintptr_t)map_get_named(numbers, call->label);
    if (number)
        return number - 1;
    map_put_named(numbers, call->label, (void *)(numbers->count + 1)); /* NOLINT(performance-no-int-to-ptr) */
    SCOPED(free) char *function = text_printable(call->frame->function);
    buffer_add_char(next_element(names), '[');
    buffer_add_json(names, call->label);
    if (!text_equal(function, call->label))
        buffer_add_json(next_element(names), function);
    buffer_add_char(names, ']');
    return numbers->count - 1;
}

static Buffer to_json(const CallTree *tree)
{
    static const char *const openings[INDEX_MEMBERS] = {"{\"names\":[", "],\"depth\":[", "],\"name\":[", "],\"now\":[",
                                                        "],\"before\":["};
    Buffer members[INDEX_MEMBERS] = {0}, json = {0};
    SCOPED(map_done) Map numbers = {0};
    ARRAY_FOREACH (entry, tree->calls) {
        const CallNode *call = *entry;
        int64_t name = number_of_name(call, &numbers, &members[INDEX_NAMES]);
        buffer_add_integer(next_element(&members[INDEX_DEPTH]), call->depth);
        buffer_add_integer(next_element(&members[INDEX_NAME]), name);
        buffer_add_integer(next_element(&members[INDEX_NOW]), call->is_wait ? 0 : call->now.self_weight);
        if (tree->input->baseline_source)
            buffer_add_integer(next_element(&members[INDEX_BEFORE]), call->is_wait ? 0 : call->before.self_weight);
    }
    for (size_t i = 0; i < INDEX_MEMBERS; i++) {
        buffer_add(&json, openings[i]);
        buffer_add_buffer(&json, &members[i]);
        buffer_done(&members[i]);
    }
    buffer_add(&json, "]}");
    return json;
}

Buffer flame_index_make(const CallTree *tree)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    SCOPED(buffer_done) Buffer json = to_json(tree), packed = gzip_compress(&json);
    Buffer text = {0};
    unsigned bits = 0, held = 0;
    ARRAY_FOREACH (byte, packed) {
        bits = (bits << 8 | (unsigned char)*byte) & 0xffff;
        for (held += 8; held >= 6; held -= 6)
            buffer_add_char(&text, digits[bits >> (held - 6) & 63]);
    }
    if (held > 0)
        buffer_add_char(&text, digits[bits << (6 - held) & 63]);
    return text;
}
