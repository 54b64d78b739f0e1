#include "client/display/local_time.h"

#include "client/display/terminal.h"

#define DATE_LENGTH (sizeof("2026-03-01 ") - 1)
/* How far a time may be from its second, so that it keeps in step with the line before. */
#define MAX_ROUNDING_NS (600 * NS_PER_MS)

static int64_t round_to(int64_t ns, int64_t unit_ns)
{
    int64_t half_ns = ns < 0 ? -unit_ns / 2 : unit_ns / 2;
    return (MIN(MAX(ns, INT64_MIN / 2), INT64_MAX / 2) + half_ns) / unit_ns * unit_ns;
}

TimestampText local_time_text(int64_t ns)
{
    return timestamp_format_local(terminal_has_reader() ? round_to(ns, NS_PER_S) : ns);
}

void time_column_include(TimeColumn *column, int64_t ns)
{
    TimestampText today = local_time_text(clock_ns(CLOCK_REALTIME));
    column->dates |= strncmp(local_time_text(ns).text, today.text, DATE_LENGTH) != 0;
}

static int64_t round_in_step(TimeColumn *column, int64_t ns)
{
    int64_t in_step_ns = column->previous_shown_ns + round_to(ns - column->previous_ns, NS_PER_S);
    column->previous_ns = ns;
    column->previous_shown_ns = llabs(in_step_ns - ns) <= MAX_ROUNDING_NS ? in_step_ns : round_to(ns, NS_PER_S);
    return column->previous_shown_ns;
}

TimestampText time_column_next(TimeColumn *column, int64_t ns)
{
    if (terminal_has_reader())
        ns = column->milliseconds ? round_to(ns, NS_PER_MS) : round_in_step(column, ns);
    TimestampText local = timestamp_format_local(ns), shown;
    char *end = stpcpy(shown.text, local.text + (column->dates ? 0 : DATE_LENGTH));
    if (column->milliseconds)
        snprintf(end, shown.text + sizeof(shown.text) - end, ".%03d", (int)(ns % NS_PER_S / NS_PER_MS));
    return shown;
}
