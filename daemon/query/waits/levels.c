#include "query/waits/levels.h"

#include "lib/ancestor.h"
#include "lib/text.h"
#include "query/waits/reader.h"

#define MAX_STEPS 3600
/* A longer range is read from the rollups. */
#define MAX_RANGE_OF_INTERVALS_NS (3 * NS_PER_HOUR)
#define MAX_SERIES 8192
#define BYTES_PER_SERIES 400

typedef struct {
    WaitLevels *levels;
    const CgroupFilter *filter;
    size_t step, waits;
    bool interrupted; /* The last frame had no account. */
} LevelPass;

static void series_free(WaitSeries *series)
{
    free(series->path);
    free(series->label);
    free(series->waits.items);
    free(series);
}

static WaitSeries *series_for(WaitLevels *levels, const WaitTarget *target)
{
    WaitSeries *series = map_get_named(&levels->series, target->name.victim);
    if (!series) {
        series = xmemdup(&(WaitSeries){.path = xstrdup(target->name.victim)}, sizeof(*series));
        map_put_named(&levels->series, series->path, series);
    }
    if (target->target->label && !text_equal(series->label, target->target->label))
        free(EXCHANGE(series->label, xstrdup(target->target->label)));
    return series;
}

static bool wants(void *context, WaitTarget *target)
{
    LevelPass *pass = context;
    if (!pass->levels->filtered)
        return target->name.is_total;
    bool matches = cgroup_filter_passes(pass->filter, target->target);
    if (matches)
        series_for(pass->levels, target); /* Even if it never waits. */
    return matches;
}

static int compare_series(const void *left, const void *right)
{
    const WaitSeries *a = *(WaitSeries *const *)left, *b = *(WaitSeries *const *)right;
    return ORDER(b->seconds, a->seconds) ?: strcmp(a->path, b->path);
}

static void drop_smaller_half(LevelPass *pass)
{
    WaitLevels *levels = pass->levels;
    SCOPED(free) WaitSeries **all = xcalloc(levels->series.count, sizeof(WaitSeries *));
    size_t count = 0;
    MAP_FOREACH (entry, &levels->series)
        all[count++] = entry->value;
    qsort(all, count, sizeof(WaitSeries *), compare_series);
    for (size_t i = count / 2; i < count; i++) {
        levels->omitted += all[i]->seconds >= MIN_EPISODE_SECONDS;
        pass->waits -= all[i]->waits.count;
        map_remove_named(&levels->series, all[i]->path);
        series_free(all[i]);
    }
}

static void skip_frame(void *context)
{
    ((LevelPass *)context)->interrupted = true;
}

static void forget_earlier(LevelPass *pass)
{
    WaitLevels *levels = pass->levels;
    MAP_FOREACH (entry, &levels->series) {
        WaitSeries *series = entry->value;
        series->seconds = 0;
        series->waits.count = 0;
    }
    memset(levels->steps.items, 0, levels->steps.count * sizeof(WaitStep));
    levels->measured = TIME_RANGE_NONE;
    levels->omitted = pass->waits = 0;
    pass->interrupted = false;
}

static int take_frame(void *context, const Frame *frame, Error *error)
{
    LevelPass *pass = context;
    WaitLevels *levels = pass->levels;
    if (pass->interrupted)
        forget_earlier(pass);
    TimeRange time = {frame->wall_ns - frame->length_ns, frame->wall_ns};
    levels->measured = time_range_join(levels->measured, time);
    pass->step = wait_levels_step(levels, frame_midpoint(frame));
    WaitStep *step = &levels->steps.items[pass->step];
    if (step->seconds > 0)
        time = time_range_join(time, (TimeRange){step->since_ns, step->until_ns});
    *step = (WaitStep){time.since_ns, time.until_ns, step->seconds + (double)frame->length_ns / NS_PER_S};
    if (levels->series.count > MAX_SERIES)
        drop_smaller_half(pass);
    /* An array may have twice the room that it uses. */
    return memory_charge_set(&levels->charge,
                             levels->series.count * BYTES_PER_SERIES + 2 * pass->waits * sizeof(StepWait), error);
}

static void take_sample(void *context, const WaitTarget *target, ValueId value, const Sample *sample)
{
    LevelPass *pass = context;
    if (value != VALUE_CPU_WAIT)
        return;
    WaitSeries *series = series_for(pass->levels, target);
    if (series->waits.count == 0 || series->waits.items[series->waits.count - 1].step != pass->step) {
        ARRAY_PUSH(series->waits, (StepWait){.step = pass->step});
        pass->waits++;
    }
    series->waits.items[series->waits.count - 1].seconds += (float)sample_seconds(sample, value);
    series->seconds += sample_seconds(sample, value);
}

static void keep_outermost(WaitLevels *levels)
{
    SCOPED(map_done) Map all = EXCHANGE(levels->series, (Map){0});
    bool has_root = map_get_named(&all, "/") != NULL;
    ARRAY(WaitSeries *) inner = {0};
    MAP_FOREACH (entry, &all) {
        if (!path_is_root(entry->name) && (has_root || ancestor_find(&all, entry->name)))
            ARRAY_PUSH(inner, entry->value);
        else
            map_put_named(&levels->series, entry->name, entry->value);
    }
    ARRAY_FOREACH (series, inner)
        series_free(*series);
    free(inner.items);
}

static int64_t choose_step(TimeRange range, int64_t interval_ns)
{
    int64_t length_ns = range.until_ns - range.since_ns;
    int64_t unit_ns = length_ns > MAX_RANGE_OF_INTERVALS_NS ? NS_PER_MINUTE : MIN(MAX(interval_ns, 1), NS_PER_MINUTE);
    return roundup(length_ns / MAX_STEPS + 1, unit_ns);
}

int wait_levels_read(History *history, const CgroupFilter *filter, int64_t interval_ns, WaitLevels *ret, Error *error)
{
    static const ValueId values[] = {VALUE_CPU_WAIT};
    TimeRange range = history->range;
    *ret = (WaitLevels){.range = range,
                        .step_ns = choose_step(range, interval_ns),
                        .measured = TIME_RANGE_NONE,
                        .filtered = filter->count > 0};
    ret->steps.count = (range.until_ns - range.since_ns) / ret->step_ns + 2;
    ret->steps.items = xcalloc(ret->steps.count, sizeof(WaitStep));

    LevelPass pass = {.levels = ret, .filter = filter};
    WaitReader reader = {.range = range,
                         .rollups = step_takes_rollups(ret->step_ns),
                         .kinds = KIND_BIT(ret->filtered ? TARGET_CGROUP : TARGET_WAIT),
                         .values = values,
                         .value_count = LENGTH_OF(values),
                         .wants = wants,
                         .frame = take_frame,
                         .skip = skip_frame,
                         .sample = take_sample,
                         .context = &pass};
    int r = wait_reader_run(&reader, history, error);
    if (ret->filtered)
        keep_outermost(ret);
    return r;
}

void wait_levels_done(WaitLevels *levels)
{
    MAP_FOREACH (entry, &levels->series)
        series_free(entry->value);
    map_done(&levels->series);
    free(levels->steps.items);
    memory_charge_done(&levels->charge);
}

size_t wait_levels_step(const WaitLevels *levels, int64_t time_ns)
{
    int64_t first_end_ns = step_end(levels->range.since_ns, levels->step_ns);
    int64_t step = (step_end(time_ns, levels->step_ns) - first_end_ns) / levels->step_ns;
    return MIN((size_t)MAX(step, 0), levels->steps.count - 1);
}

float *wait_series_expand(const WaitLevels *levels, const WaitSeries *series)
{
    float *waited = xcalloc(levels->steps.count, sizeof(*waited));
    ARRAY_FOREACH (wait, series->waits)
        waited[wait->step] += wait->seconds;
    return waited;
}
