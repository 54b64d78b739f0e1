#include "client/blame/printing.h"

#include <math.h>

#include "client/blame/names.h"
#include "client/display/captions.h"
#include "client/display/glyphs.h"
#include "client/display/local_time.h"
#include "lib/text.h"

#define MAX_SHOWN 12
#define MAX_DETAILS 8
#define MAX_SUSPECTS_SHOWN 2
#define MAX_NAMES_IN_A_LINE 5
#define INDENT 4
#define DATED_RANGE_NS (12 * NS_PER_HOUR)

typedef struct {
    const BlameRequest *request;
    const json_t *findings;
    size_t width;
    BlameLines lines;
    bool has_correlation;
} BlamePrinter;

/* It takes the text over. */
static void add_line(BlamePrinter *printer, size_t indent, char *text)
{
    ARRAY_PUSH(printer->lines, (BlameLine){indent, text});
}

static void add_gap(BlamePrinter *printer)
{
    if (printer->lines.count > 0)
        add_line(printer, 0, xstrdup(""));
}

/* Each character shows the highest of the levels that it stands for. */
static char *sparkline_text(const json_t *levels, size_t width)
{
    size_t count = json_array_size(levels);
    double peak = 0;
    for (size_t i = 0; i < count; i++)
        peak = fmax(peak, json_number_value(json_array_get(levels, i)));
    width = MIN(width, count);
    Buffer line = {0};
    for (size_t column = 0; column < width; column++) {
        double level = NAN;
        for (size_t i = column * count / width; i < (column + 1) * count / width; i++)
            if (json_is_number(json_array_get(levels, i)))
                level = fmax(level, json_number_value(json_array_get(levels, i)));
        buffer_add(&line, isnan(level) ? " " : glyph_for_level(peak > 0 ? level / peak : 0));
    }
    buffer_add_char(&line, '\0');
    return line.items;
}

/* The time of day, or for a long range the day and the minute. */
static char *axis_text(int64_t time_ns, bool dated)
{
    TimestampText local = local_time_text(time_ns);
    const char *month = strchr(local.text, '-') + 1;
    return dated ? xstrndup(month, strlen("03-01 03:10")) : xstrdup(strchr(month, ' ') + 1);
}

static void add_sparkline(BlamePrinter *printer, size_t indent, const json_t *victim)
{
    const BlameRequest *request = printer->request;
    bool dated = request->until_ns - request->since_ns > DATED_RANGE_NS;
    SCOPED(free) char *since = axis_text(request->since_ns, dated), *until = axis_text(request->until_ns, dated);
    size_t taken = indent + strlen(since) + strlen(until) + 2;
    size_t room = printer->width == 0 ? SIZE_MAX : printer->width - MIN(printer->width, taken);
    SCOPED(free) char *line = sparkline_text(json_object_get(victim, "levels"), room);
    if (line[strspn(line, " ")])
        add_line(printer, indent, xasprintf("%s %s %s", since, line, until));
}

static void add_suspects(BlamePrinter *printer, const json_t *victim)
{
    size_t shown = 0, i;
    const json_t *suspect;
    json_array_foreach (json_object_get(printer->findings, "suspects"), i, suspect) {
        bool is_its = text_equal(json_get_string(suspect, "resource"), json_get_string(victim, "resource")) &&
                      json_get_integer(suspect, "since_ns") == json_get_integer(victim, "since_ns") &&
                      text_equal(json_string_value(json_array_get(json_object_get(suspect, "victims"), 0)),
                                 json_get_string(victim, "target"));
        if (is_its && shown < MAX_SUSPECTS_SHOWN)
            add_line(printer, INDENT, xstrdup(json_get_string(suspect, "summary")));
        shown += is_its;
    }
    printer->has_correlation |= json_array_size(json_object_get(victim, "suspects")) > 0;
}

static void add_headline(BlamePrinter *printer, size_t indent, const json_t *victim)
{
    add_line(printer, indent, xstrdup(json_get_string(victim, "headline") ?: json_get_string(victim, "summary")));
}

static void add_whole_range(BlamePrinter *printer, const json_t *victim)
{
    const json_t *details = json_object_get(victim, "details"), *episodes = json_object_get(victim, "episodes");
    for (size_t i = 0; json_array_size(details) > 1 && i < MIN(json_array_size(details), MAX_DETAILS); i++)
        add_line(printer, INDENT, xstrdup(json_string_value(json_array_get(details, i))));
    for (size_t i = 0; i < MIN(json_array_size(episodes), MAX_SHOWN); i++) {
        const json_t *episode = json_array_get(episodes, i);
        bool is_all = json_get_integer(episode, "since_ns") == json_get_integer(victim, "since_ns") &&
                      json_get_integer(episode, "until_ns") == json_get_integer(victim, "until_ns");
        if (is_all && json_array_size(episodes) == 1)
            break;
        add_gap(printer);
        add_line(printer, INDENT, xstrdup(json_get_string(episode, "evidence")));
    }
}

static void add_victim(BlamePrinter *printer, const json_t *victim)
{
    add_gap(printer);
    add_headline(printer, 0, victim);
    add_sparkline(printer, INDENT, victim);
    if (text_equal(json_get_string(victim, "method"), "measured")) {
        if (json_object_get(victim, "episodes"))
            add_whole_range(printer, victim);
        return;
    }
    add_line(printer, INDENT, xstrdup(json_get_string(victim, "evidence")));
    add_suspects(printer, victim);
}

/* A culprit that is short of a CPU by its own doing is a finding in any case. */
static bool is_only_mentioned(const json_t *victim)
{
    return victim_is_culprit(victim) && text_equal(json_get_string(victim, "cause"), "crowded");
}

static void add_victims(BlamePrinter *printer)
{
    SCOPED(strings_done) Strings mentioned = {0};
    size_t listed = 0, i;
    const json_t *victim;
    json_array_foreach (json_object_get(printer->findings, "victims"), i, victim) {
        if (is_only_mentioned(victim) && listed > 0) {
            strings_take_unique(&mentioned, cgroup_naming_name(&(CgroupNaming){0}, json_get_string(victim, "target"),
                                                               json_get_string(victim, "label")));
            continue;
        }
        if (listed < MAX_SHOWN)
            add_victim(printer, victim);
        listed++;
    }
    SCOPED(free) char *names = caption_list(&mentioned, MAX_NAMES_IN_A_LINE);
    if (listed > MAX_SHOWN || mentioned.count > 0)
        add_gap(printer);
    if (listed > MAX_SHOWN)
        add_line(printer, 0, xasprintf("There are %zu more, which --json lists.", listed - MAX_SHOWN));
    if (mentioned.count > 0)
        add_line(printer, 0, xasprintf("Also waited, while holding others up: %s.", names));
}

BlameLines blame_lines(const BlameRequest *request, const json_t *findings, size_t width)
{
    BlamePrinter printer = {.request = request, .findings = findings, .width = width};
    add_victims(&printer);
    if (json_get_string(findings, "calm"))
        add_line(&printer, 0, xstrdup(json_get_string(findings, "calm")));
    add_gap(&printer);
    add_line(&printer, 0,
             xasprintf("Session %s, %s to %s", request->session, local_time_text(request->since_ns).text,
                       local_time_text(request->until_ns).text));
    if (printer.has_correlation)
        add_line(&printer, 0, xstrdup(BLAME_CAVEAT));
    size_t i;
    const json_t *note;
    json_array_foreach (json_object_get(findings, "notes"), i, note)
        add_line(&printer, 0, xasprintf("Note: %s.", json_string_value(note)));
    return printer.lines;
}

void blame_lines_done(BlameLines *lines)
{
    ARRAY_FOREACH (line, *lines)
        free(line->text);
    free(lines->items);
}
