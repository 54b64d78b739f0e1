#include "lib/buffer.h"

#include <math.h>

#include "lib/json.h"

#define MAX_DECIMALS 18

void buffer_add_decimal(Buffer *buffer, int64_t number, int decimals)
{
    assert(decimals >= 0 && decimals <= MAX_DECIMALS);
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    for (; decimals > 0 && rest % 10 == 0; decimals--)
        rest /= 10;

    char text[24], *end = text + sizeof(text), *start = end;
    if (decimals > 0) {
        for (; decimals > 0; decimals--, rest /= 10)
            *--start = '0' + rest % 10;
        *--start = '.';
    }
    do {
        *--start = '0' + rest % 10;
        rest /= 10;
    } while (rest > 0);
    if (number < 0)
        *--start = '-';
    buffer_add_bytes(buffer, start, end - start);
}

void buffer_add_integer(Buffer *buffer, int64_t number)
{
    if (number >= 0 && number < 10)
        buffer_add_char(buffer, '0' + number);
    else
        buffer_add_decimal(buffer, number, 0);
}

static void add_with_exponent(Buffer *buffer, double number)
{
    int exponent = floor(log10(fabs(number)));
    buffer_add_decimal(buffer, llroundl(number * powl(10, 11 - exponent)), 11);
    buffer_add_char(buffer, 'e');
    buffer_add_integer(buffer, exponent);
}

void buffer_add_real(Buffer *buffer, double number)
{
    double size = fabs(number);
    if (size == 0) {
        buffer_add_char(buffer, '0');
        return;
    }
    if (size < 1e-7 || size >= 1e18) {
        add_with_exponent(buffer, number);
        return;
    }
    int decimals = 0;
    double factor = 1;
    for (; decimals < MAX_DECIMALS && size * factor < 1e11; decimals++)
        factor *= 10;
    buffer_add_decimal(buffer, llround(number * factor), decimals);
}

static bool needs_no_escape(const char *text)
{
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        if (*c < ' ' || *c > '~' || *c == '"' || *c == '\\')
            return false;
    return true;
}

void buffer_add_json(Buffer *buffer, const char *text)
{
    if (text && needs_no_escape(text)) {
        buffer_add_char(buffer, '"');
        buffer_add(buffer, text);
        buffer_add_char(buffer, '"');
        return;
    }
    SCOPED(json_decref) json_t *string = json_text(text);
    SCOPED(free) char *encoded = json_dumps(string, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    buffer_add(buffer, encoded);
}

void buffer_done(Buffer *buffer)
{
    free(buffer->items);
    *buffer = (Buffer){0};
}
