#include "client/pyprofiler/summary.h"

#include "lib/clock.h"
#include "lib/text.h"

#define BUSY_LINES 10
#define WAITING_LINES 5
#define MAX_LINES 200000
#define COLUMN_CATEGORIES "inwg"

typedef enum {
    TIME_INTERPRETER,
    TIME_NATIVE,
    TIME_WAITING,
    TIME_GIL,
    TIME_BUSY,
    LINE_TIMES
} LineTime;

typedef struct {
    char *key, *label;
    double seconds[LINE_TIMES];
} SummaryLine;

typedef ARRAY(const SummaryLine *) SummaryLines;

void python_summary_done(PythonSummary *summary)
{
    MAP_FOREACH (entry, &summary->lines) {
        SummaryLine *line = entry->value;
        free(line->key);
        free(line->label);
        free(line);
    }
    map_done(&summary->lines);
    own_code_done(&summary->own);
}

static size_t index_at(const json_t *array, size_t place)
{
    return json_integer_value(json_array_get(array, place));
}

/* Its strings are the parameters'. It leaves out whatever refers to nothing. */
static void read_profile(const json_t *parameters, Profile *profile)
{
    size_t i;
    const json_t *item, *samples = json_object_get(parameters, "samples");
    json_array_foreach (json_object_get(parameters, "frames"), i, item)
        ARRAY_PUSH(profile->frames, (ProfileFrame){.kind = "python",
                                                   .function = json_get_string(item, "function") ?: "",
                                                   .file = json_get_string(item, "file"),
                                                   .module = json_get_string(item, "module"),
                                                   .line = json_get_integer(item, "line")});
    json_array_foreach (json_object_get(parameters, "stacks"), i, item) {
        size_t *frames = xcalloc(json_array_size(item) + 1, sizeof(*frames)), depth = 0;
        for (; depth < json_array_size(item) && index_at(item, depth) < profile->frames.count; depth++)
            frames[depth] = index_at(item, depth);
        ARRAY_PUSH(profile->stacks, (ProfileStack){.frames = frames, .depth = depth});
    }
    const char *categories = json_get_string(samples, "category") ?: "";
    for (i = 0; categories[i]; i++) {
        ProfileSample sample = {.stack = index_at(json_object_get(samples, "stack"), i),
                                .category = categories[i],
                                .weight = index_at(json_object_get(samples, "weight"), i)};
        if (sample.stack < profile->stacks.count && profile->stacks.items[sample.stack].depth > 0 &&
            strchr(COLUMN_CATEGORIES, sample.category))
            ARRAY_PUSH(profile->samples, sample);
    }
}

static SummaryLine *line_for(PythonSummary *summary, const ProfileFrame *frame)
{
    SCOPED(free) char *key = xasprintf("%s:%d %s", frame->file ?: "", frame->line, frame->function);
    SummaryLine *line = map_get_named(&summary->lines, key);
    if (!line && summary->lines.count >= MAX_LINES) {
        static const ProfileFrame other = {.function = "(other)"};
        frame = &other;
        free(EXCHANGE(key, xstrdup(frame->function)));
        line = map_get_named(&summary->lines, key);
    }
    if (line)
        return line;
    SCOPED(free) char *place = frame_place(frame);
    SCOPED(free) char *label = xasprintf("%s%s%s", place ?: "", place ? " " : "", frame->function);
    line = xmemdup(&(SummaryLine){.key = STEAL(key), .label = text_printable(label)}, sizeof(*line));
    map_put_named(&summary->lines, line->key, line);
    return line;
}

void python_summary_add(PythonSummary *summary, const json_t *parameters)
{
    SCOPED(profile_done) Profile profile = {0};
    read_profile(parameters, &profile);
    libraries_fold(&profile, &summary->own);
    ARRAY_FOREACH (sample, profile.samples) {
        const ProfileStack *stack = &profile.stacks.items[sample->stack];
        SummaryLine *line = line_for(summary, &profile.frames.items[stack->frames[stack->depth - 1]]);
        double seconds = (double)sample->weight / NS_PER_S;
        line->seconds[strchr(COLUMN_CATEGORIES, sample->category) - COLUMN_CATEGORIES] += seconds;
        line->seconds[TIME_BUSY] += category_is_wait(sample->category) ? 0 : seconds;
    }
}

static int longest_first(const void *left, const void *right, void *context)
{
    const SummaryLine *a = *(const SummaryLine *const *)left, *b = *(const SummaryLine *const *)right;
    LineTime time = *(const LineTime *)context;
    return (a->seconds[time] < b->seconds[time]) - (a->seconds[time] > b->seconds[time]) ?: strcmp(a->key, b->key);
}

/* Adds the lines with the most of this time, unless they are shown already. Returns the sum of all. */
static double choose(SummaryLines *all, LineTime time, size_t most, SummaryLines *shown)
{
    qsort_r(all->items, all->count, sizeof(*all->items), longest_first, &time);
    double sum = 0;
    for (size_t i = 0; i < all->count && all->items[i]->seconds[time] > 0; i++) {
        sum += all->items[i]->seconds[time];
        bool wanted = i < most;
        ARRAY_FOREACH (line, *shown)
            wanted &= *line != all->items[i];
        if (wanted)
            ARRAY_PUSH(*shown, all->items[i]);
    }
    return sum;
}

void python_summary_print(const PythonSummary *summary, FILE *out)
{
    SummaryLines all = {0}, shown = {0};
    MAP_FOREACH (entry, &summary->lines)
        ARRAY_PUSH(all, entry->value);
    if (all.count == 0)
        return;
    double busy = choose(&all, TIME_BUSY, BUSY_LINES, &shown);
    choose(&all, TIME_WAITING, WAITING_LINES, &shown);
    bool gil = choose(&all, TIME_GIL, WAITING_LINES, &shown) > 0;
    fprintf(out, "   CPU  INTERPRETER    NATIVE   WAITING%s  LINE\n", gil ? "       GIL" : "");
    ARRAY_FOREACH (line, shown) {
        fprintf(out, "%5.1f%%", busy > 0 ? 100 * (*line)->seconds[TIME_BUSY] / busy : 0);
        for (LineTime time = 0; time <= (gil ? TIME_GIL : TIME_WAITING); time++) {
            SCOPED(free) char *text = (*line)->seconds[time] > 0 ? xasprintf("%.3fs", (*line)->seconds[time]) : NULL;
            fprintf(out, "  %*s", time == TIME_INTERPRETER ? 11 : 8, text ?: "-");
        }
        fprintf(out, "  %s\n", (*line)->label);
    }
    free(all.items);
    free(shown.items);
}
