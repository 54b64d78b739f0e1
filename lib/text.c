#include "lib/text.h"

#include <stdint.h>

#include "lib/memory.h"

/* The length of the character at `text`, or 0 if it is not UTF-8. mbrtowc() would depend on the locale. */
static size_t decode(const unsigned char *text, uint32_t *ret)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t length = text[0] < 0x80 ? 1 : text[0] < 0xc0 ? 0 : text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;
    if (length == 0 || text[0] >= 0xf8)
        return 0;
    uint32_t code = length == 1 ? text[0] : text[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    *ret = code;
    return code < smallest[length] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000) ? 0 : length;
}

static bool is_control(uint32_t code)
{
    bool reorders_text = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || reorders_text;
}

static char *escape(const char *text, bool controls)
{
    char *escaped = xcalloc(4 * strlen(text) + 1, 1), *out = escaped;
    for (const unsigned char *in = (const unsigned char *)text; *in;) {
        uint32_t code = 0;
        size_t length = decode(in, &code);
        if (length == 0 || (controls && is_control(code))) {
            out += sprintf(out, "\\x%02x", *in++);
        } else {
            out = mempcpy(out, in, length);
            in += length;
        }
    }
    return xreallocarray(escaped, out - escaped + 1, 1);
}

static bool is_ascii(const char *text, size_t length)
{
    uint64_t bits = 0, word;
    for (; length >= sizeof(word); length -= sizeof(word), text += sizeof(word)) {
        memcpy(&word, text, sizeof(word));
        bits |= word;
    }
    for (size_t i = 0; i < length; i++)
        bits |= (unsigned char)text[i];
    return (bits & UINT64_C(0x8080808080808080)) == 0;
}

char *text_utf8(const char *text)
{
    /* A query may read millions of names, and nearly all are ASCII. */
    size_t length = strlen(text);
    if (is_ascii(text, length))
        return xmemdup(text, length + 1);
    return escape(text, /* controls */ false);
}

char *text_printable(const char *text)
{
    return escape(text, /* controls */ true);
}
