#include "lib/number.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "lib/array.h"

int number_parse(const char *text, int64_t lowest, int64_t highest, int64_t *ret, Error *error)
{
    char *end;
    errno = 0;
    long long number = strtoll(text, &end, 10);
    if (end == text || *end || errno || number < lowest || number > highest)
        return error_set(error, ERROR_USAGE, "'%.100s' is not a whole number from %" PRId64 " to %" PRId64, text,
                         lowest, highest);
    *ret = number;
    return 0;
}

bool decimal_read(const char **cursor, long double *ret)
{
    const char *start = *cursor, *c = start;
    long double value = 0, place = 1;
    for (; isdigit((unsigned char)*c); c++)
        value = value * 10 + (*c - '0');
    if (*c == '.' && isdigit((unsigned char)c[1]))
        for (c++; isdigit((unsigned char)*c); c++)
            value += (*c - '0') * (place /= 10);
    *cursor = c;
    *ret = value;
    return c > start;
}

int size_parse(const char *text, int64_t *ret, Error *error)
{
    static const struct {
        double bytes;
        const char *spellings[5];
    } units[] = {
        {1, {"B", "byte", "bytes"}},
        {0x1p10, {"KiB", "Ki", "K", "kibibyte", "kibibytes"}},
        {0x1p20, {"MiB", "Mi", "M", "mebibyte", "mebibytes"}},
        {0x1p30, {"GiB", "Gi", "G", "gibibyte", "gibibytes"}},
        {0x1p40, {"TiB", "Ti", "T", "tebibyte", "tebibytes"}},
        {1e3, {"KB", "kilobyte", "kilobytes"}},
        {1e6, {"MB", "megabyte", "megabytes"}},
        {1e9, {"GB", "gigabyte", "gigabytes"}},
        {1e12, {"TB", "terabyte", "terabytes"}},
    };
    const char *symbol = text;
    long double amount;
    if (!decimal_read(&symbol, &amount) || !*symbol || *symbol == ',')
        return error_set(error, ERROR_USAGE, "'%.100s' is not a size; write one like 500MiB or 1.5GiB", text);
    symbol += strspn(symbol, " \t");

    double unit = 0;
    for (size_t i = 0; i < LENGTH_OF(units); i++)
        for (size_t k = 0; k < LENGTH_OF(units[i].spellings) && units[i].spellings[k]; k++)
            if (strcasecmp(symbol, units[i].spellings[k]) == 0)
                unit = units[i].bytes;
    if (unit == 0)
        return error_set(error, ERROR_USAGE,
                         "'%.100s' is not a size: the unit '%.100s' is not one of KiB, MiB, GiB, TiB, KB, MB, GB or TB",
                         text, symbol);
    if (amount * unit > 0x1p60)
        return error_set(error, ERROR_USAGE, "'%.100s' is too large", text);
    *ret = amount * unit;
    return 0;
}

SizeText size_format(int64_t bytes)
{
    static const char *const symbols[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    double amount = bytes;
    size_t unit = 0;
    for (; amount >= 1024 && unit + 1 < LENGTH_OF(symbols); unit++)
        amount /= 1024;
    SizeText formatted;
    snprintf(formatted.text, sizeof(formatted.text), "%.*f %s", unit > 0, amount, symbols[unit]);
    return formatted;
}
