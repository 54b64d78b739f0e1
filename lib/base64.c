#include "lib/base64.h"

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void base64_encode(const void *bytes, size_t size, Buffer *text)
{
    const uint8_t *in = bytes;
    ARRAY_RESERVE(*text, text->count + (size + 2) / 3 * 4);
    for (size_t start = 0; start < size; start += 3) {
        size_t count = MIN(size - start, 3);
        uint32_t group = 0;
        for (size_t i = 0; i < count; i++)
            group |= (uint32_t)in[start + i] << (16 - 8 * i);
        for (size_t i = 0; i < 4; i++)
            text->items[text->count++] = i <= count ? digits[group >> (18 - 6 * i) & 63] : '=';
    }
}

bool base64_decode(const char *text, Buffer *bytes)
{
    size_t length = strspn(text, digits), padding = strspn(text + length, "=");
    if (text[length + padding] || padding > 2 || (length + padding) % 4 != 0)
        return false;
    uint8_t values[256] = {0};
    for (size_t i = 0; digits[i]; i++)
        values[(uint8_t)digits[i]] = i;

    ARRAY_RESERVE(*bytes, bytes->count + length);
    uint32_t held = 0;
    for (size_t i = 0, bits = 0; i < length; i++) {
        held = held << 6 | values[(uint8_t)text[i]];
        bits += 6;
        if (bits >= 8) {
            bits -= 8;
            bytes->items[bytes->count++] = held >> bits;
        }
    }
    return true;
}
