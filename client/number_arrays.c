#include "client/number_arrays.h"

#include <string.h>

#include "lib/format.h"
#include "lib/text.h"

/* As many digits as 64 bits always hold, and as many as a double holds exactly. */
#define MAX_DIGITS 19
#define EXACT_DIGITS 15

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static const char *read_digits(const char *c, uint64_t *digits)
{
    for (; is_digit(*c); c++)
        *digits = *digits * 10 + (*c - '0');
    return c;
}

/* Returns the end of the number, or NULL if there is none. */
static const char *read_number(const char *text, Number *ret)
{
    bool negative = *text == '-';
    const char *start = text + negative;
    if (!is_digit(*start)) {
        *ret = (Number){NUMBER_NULL, 0, 0};
        return text_after(text, "null");
    }
    uint64_t digits = 0;
    const char *point = read_digits(start, &digits), *end = *point == '.' ? read_digits(point + 1, &digits) : point;
    bool plain = *end != 'e' && *end != 'E' && end - start <= MAX_DIGITS;
    if (plain && end == point && digits <= INT64_MAX) {
        int64_t integer = negative ? -(int64_t)digits : (int64_t)digits;
        *ret = (Number){NUMBER_INTEGER, integer, integer};
    } else if (plain && end - start <= EXACT_DIGITS + 1) {
        /* Both are exact, so the quotient is the nearest double. */
        double divisor = negative ? -1 : 1;
        for (const char *c = point + 1; c < end; c++)
            divisor *= 10;
        *ret = (Number){NUMBER_REAL, 0, digits / divisor};
    } else {
        *ret = (Number){NUMBER_REAL, 0, strtod(text, (char **)&end)};
    }
    return end;
}

static const char *skip_space(const char *text)
{
    while (*text == ' ' || *text == '\n' || *text == '\t' || *text == '\r')
        text++;
    return text;
}

/* `text` is at a bracket. Returns what follows the array, or NULL if that is not one of numbers. */
static const char *read_array(NumberArrays *arrays, const char *text)
{
    do {
        ARRAY_RESERVE(arrays->numbers, arrays->numbers.count + 1);
        text = read_number(skip_space(text + 1), &arrays->numbers.items[arrays->numbers.count++]);
        if (!text)
            return NULL;
        text = skip_space(text);
    } while (*text == ',');
    return *text == ']' ? text + 1 : NULL;
}

static const char *skip_string(const char *text)
{
    for (text++; *text && *text != '"'; text++)
        text += text[0] == '\\' && text[1];
    return text + (*text == '"');
}

void number_arrays_extract(NumberArrays *arrays, const char *text, Buffer *rest)
{
    arrays->numbers.count = 0;
    arrays->ends.count = 0;
    rest->count = 0;
    while (*text) {
        size_t before = arrays->numbers.count;
        const char *next = *text == '[' ? read_array(arrays, text) : NULL;
        if (next) {
            buffer_add_format(rest, "[%zu]", arrays->ends.count);
            ARRAY_PUSH(arrays->ends, arrays->numbers.count);
        } else {
            arrays->numbers.count = before;
            next = *text == '"' ? skip_string(text) : text + 1;
            buffer_add_bytes(rest, text, next - text);
        }
        text = next;
    }
}

Numbers number_arrays_get(const NumberArrays *arrays, const json_t *value)
{
    const json_t *first = json_array_get(value, 0);
    size_t index = json_integer_value(first);
    if (json_array_size(value) != 1 || !json_is_integer(first) || index >= arrays->ends.count)
        return (Numbers){0};
    size_t start = index > 0 ? arrays->ends.items[index - 1] : 0;
    return (Numbers){arrays->numbers.items + start, arrays->ends.items[index] - start};
}

void number_arrays_done(NumberArrays *arrays)
{
    free(arrays->numbers.items);
    free(arrays->ends.items);
}
