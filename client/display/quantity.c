#include "client/display/quantity.h"

#include <inttypes.h>
#include <math.h>

#include "client/display/terminal.h"
#include "lib/clock.h"
#include "lib/strings.h"
#include "lib/text.h"

/* Larger counts are shown as multiples. */
#define MAX_PLAIN_NUMBER 99999.5
/* A measured time is in seconds for as long as that keeps a decimal. */
#define MAX_SECONDS_NS 99.95e9

typedef struct UnitStep {
    const char *symbol;
    double size;
} UnitStep;

/* Each table ends with an empty entry. */
static const UnitStep times[] = {{"ns", 1}, {"us", 1e3}, {"ms", 1e6}, {"s", 1e9}, {0}};
static const UnitStep sizes[] = {
    {"B", 1}, {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"TiB", 0x1p40}, {"PiB", 0x1p50}, {0}};
static const UnitStep percents[] = {{"%", 1}, {0}};
static const UnitStep multiples[] = {{"", 1},     {"k", 1e3},  {"M", 1e6},  {"G", 1e9},
                                     {"T", 1e12}, {"P", 1e15}, {"E", 1e18}, {0}};

static const char *const marks[] = {"", "~", "*", "?", "n/a"};
static const char *const meanings[] = {NULL, "scaled: an estimate, since the counter was shared",
                                       "partial: some of it was not measured", "unknown", "unsupported"};

QuantityUnit quantity_unit(const char *unit)
{
    static const UnitStep *const unit_tables[] = {times, sizes, percents};
    for (size_t i = 0; i < LENGTH_OF(unit_tables); i++)
        for (const UnitStep *unit_step = unit_tables[i]; unit_step->symbol; unit_step++)
            if (text_equal(unit_step->symbol, unit))
                return (QuantityUnit){unit_tables[i], unit_step->size, unit_step->symbol};
    return (QuantityUnit){multiples, 1, NULL};
}

/* Writes `digits` with a point before the last `decimals`. printf() would take most of a long table's time. */
static QuantityText format_decimal(const char *mark, int64_t digits, int decimals, bool commas, const char *suffix)
{
    char reversed[32], *end = reversed;
    uint64_t rest = digits < 0 ? -(uint64_t)digits : (uint64_t)digits;
    for (int place = 0; rest > 0 || place <= decimals; place++, rest /= 10) {
        if (place > 0 && (place == decimals || (commas && place % 3 == 0)))
            *end++ = commas ? ',' : '.';
        *end++ = '0' + rest % 10;
    }
    QuantityText quantity;
    char *out = stpcpy(stpcpy(quantity.text, mark), digits < 0 ? "-" : "");
    while (end > reversed)
        *out++ = *--end;
    stpcpy(out, suffix);
    return quantity;
}

/* Three significant digits, or all that come before the point. */
static QuantityText round_off(const char *mark, double number, const char *suffix)
{
    static const double factors[] = {1, 10, 100, 1000};
    double size = fabs(number);
    int decimals = size == 0 || size >= 99.95 ? 0 : size >= 9.995 ? 1 : size >= 0.9995 ? 2 : 3;
    if (size == 0 || (size >= 0.0005 && size < 1e12))
        return format_decimal(mark, llround(number * factors[decimals]), decimals, /* commas */ false, suffix);

    QuantityText quantity;
    if (size < 1)
        snprintf(quantity.text, sizeof(quantity.text), "%s%s0.001%s", mark, number > 0 ? "<" : ">-", suffix);
    else
        snprintf(quantity.text, sizeof(quantity.text), "%s%.2e%s", mark, number, suffix);
    return quantity;
}

static QuantityText format_scaled(const char *mark, double number, const UnitStep *unit_step)
{
    while (unit_step[1].symbol && fabs(number) >= 999.5 * unit_step->size)
        unit_step++;
    return round_off(mark, number / unit_step->size, unit_step->symbol);
}

/* From a minute up: 3m05s, 2h10m or 3d04h, rounded to the smaller unit. */
static QuantityText format_two_units(const char *mark, double ns)
{
    static const struct {
        char large, small;
        double small_ns;
        int ratio, limit;
    } pairs[] = {{'m', 's', 1e9, 60, 60}, {'h', 'm', 60e9, 60, 24}, {'d', 'h', 3600e9, 24, 0}};
    size_t i = 0;
    while (pairs[i].limit > 0 && round(ns / pairs[i].small_ns) >= pairs[i].ratio * pairs[i].limit)
        i++;
    long long count = llround(ns / pairs[i].small_ns);
    QuantityText quantity;
    snprintf(quantity.text, sizeof(quantity.text), "%s%lld%c%02d%c", mark, count / pairs[i].ratio, pairs[i].large,
             (int)(count % pairs[i].ratio), pairs[i].small);
    return quantity;
}

QuantityText quantity_format_in(const Value *value, QuantityUnit unit)
{
    const char *mark = marks[value->quality];
    if (!value_has_number(value)) {
        QuantityText quantity;
        stpcpy(quantity.text, value->present ? mark : "");
        return quantity;
    }
    double size = fabs(value->real);
    if (unit.unit_steps == percents)
        return round_off(mark, value->real, unit.symbol);
    double ns = unit.unit_steps == times ? value->real * unit.size : 0;
    if (ns >= MAX_SECONDS_NS && ns < 1e24 && terminal_has_reader())
        return format_two_units(mark, ns);
    if (size == 0 || (value->whole && size < (unit.symbol ? 999.5 : MAX_PLAIN_NUMBER)))
        return format_decimal(mark, value->integer, 0, /* commas */ false, size > 0 && unit.symbol ? unit.symbol : "");
    if (!unit.symbol && size < MAX_PLAIN_NUMBER)
        return round_off(mark, value->real, "");
    return format_scaled(mark, value->real * unit.size, unit.unit_steps);
}

QuantityText quantity_format(const Value *value, const char *unit)
{
    return quantity_format_in(value, quantity_unit(unit));
}

QuantityText quantity_format_in_full(const Value *value, const char *unit)
{
    if (!value_has_number(value) || !value->whole || quantity_shows_unit(unit))
        return quantity_format(value, unit);
    return format_decimal(marks[value->quality], value->integer, 0, /* commas */ true, "");
}

QuantityText quantity_format_ns(int64_t ns)
{
    static const UnitStep spans[] = {{"m", 60e9}, {"h", 3600e9}, {"d", 86400e9}};
    if (ns >= NS_PER_MINUTE - 50 * NS_PER_MS && terminal_has_reader())
        return format_two_units("", ns);
    for (size_t i = LENGTH_OF(spans); i-- > 0;)
        if (ns >= 2 * spans[i].size)
            return round_off("", ns / spans[i].size, spans[i].symbol);
    return format_scaled("", ns, times);
}

QuantityText quantity_format_age(int64_t ns)
{
    QuantityText formatted;
    const size_t size = sizeof(formatted.text);
    ns = MAX(ns, 0);
    if (ns >= NS_PER_MINUTE - 50 * NS_PER_MS && terminal_has_reader())
        return format_two_units("", ns);
    if (ns >= NS_PER_DAY)
        snprintf(formatted.text, size, "%" PRId64 "d %" PRId64 "h", ns / NS_PER_DAY, ns / NS_PER_HOUR % 24);
    else if (ns >= NS_PER_HOUR)
        snprintf(formatted.text, size, "%" PRId64 "h %" PRId64 "m", ns / NS_PER_HOUR, ns / NS_PER_MINUTE % 60);
    else if (ns >= NS_PER_MINUTE)
        snprintf(formatted.text, size, "%" PRId64 "m %" PRId64 "s", ns / NS_PER_MINUTE, ns / NS_PER_S % 60);
    else
        snprintf(formatted.text, size, "%.1fs", (double)ns / NS_PER_S);
    return formatted;
}

char *quantity_legend(unsigned qualities)
{
    SCOPED(strings_done) Strings entries = {0};
    for (Quality quality = QUALITY_SCALED; quality <= QUALITY_UNSUPPORTED; quality++)
        if (qualities & 1U << quality)
            strings_add_unique(&entries, "%s %s", marks[quality], meanings[quality]);
    return entries.count > 0 ? strings_join(&entries, "; ") : NULL;
}
