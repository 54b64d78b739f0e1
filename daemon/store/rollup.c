#include "store/rollup.h"

#include "lib/map.h"
#include "lib/text.h"
#include "store/block.h"

typedef struct {
    Target *target;
    int64_t present_ns;
    uint32_t intervals;
} TargetPresence;

typedef struct {
    Sample sample;
    Spread spread;
    unsigned __int128 coverage; /* Integrated over sampled_ns. */
    uint64_t sampled_ns;
    uint32_t unknown; /* How many of them had no value. */
} SampleSum;

struct Rollup {
    Frame *frame;     /* Its times so far, and the last roster; NULL before the first frame. */
    int64_t first_ns; /* The first frame's midpoint. */
    Map presences, sums;
    /* For how long the last roster has stood, which `presences` does not count yet. */
    int64_t roster_ns;
    uint32_t roster_intervals;
};

Rollup *rollup_new(void)
{
    return xcalloc(1, sizeof(Rollup));
}

void rollup_free(Rollup *rollup)
{
    if (rollup)
        frame_unref(rollup_finish(rollup));
    free(rollup);
}

static void count_roster(Rollup *rollup)
{
    const Roster *roster = rollup->frame->roster;
    for (size_t i = 0; i < roster->count; i++) {
        TargetPresence *presence = map_get(&rollup->presences, roster->targets[i]->id);
        if (!presence)
            map_put(&rollup->presences, roster->targets[i]->id, presence = xcalloc(1, sizeof(*presence)));
        target_unref(EXCHANGE(presence->target, target_ref(roster->targets[i])));
        presence->present_ns += rollup->roster_ns;
        presence->intervals += rollup->roster_intervals;
    }
    rollup->roster_ns = rollup->roster_intervals = 0;
}

static void add_sample(Rollup *rollup, const Sample *sample, uint64_t length_ns)
{
    SampleSum *sum = map_get(&rollup->sums, series_key(sample));
    if (!sum) {
        map_put(&rollup->sums, series_key(sample), sum = xcalloc(1, sizeof(*sum)));
        sum->sample = (Sample){.target = sample->target, .column = sample->column, .quality = sample->quality};
        sum->spread.lowest = UINT64_MAX;
    }
    if (sample->column >= COLUMN_CPUS_USED) {
        sum->sample.count = sum->sample.value |= sample->value;
    } else {
        sum->sample.count += sample->count;
        sum->sample.value += sample->value;
    }
    sum->sample.quality = quality_of_sum(sum->sample.quality, sample->quality);
    sum->coverage += (unsigned __int128)sample->coverage * length_ns;
    sum->sampled_ns += length_ns;
    sum->spread.samples++;
    if (sample->quality == QUALITY_UNKNOWN) {
        sum->unknown++;
        return;
    }
    sum->spread.lowest = MIN(sum->spread.lowest, sample->value);
    sum->spread.highest = MAX(sum->spread.highest, sample->value);
}

static bool belongs(const Rollup *rollup, const Frame *frame)
{
    const Frame *sum = rollup->frame;
    if (frame->layout != sum->layout || frame->repeat != sum->repeat || !text_equal(frame->phase, sum->phase) ||
        frame->length_ns > BLOCK_MAX_LENGTH_NS - sum->length_ns)
        return false;
    /* Frames overlap after the clock is set back, and could then pull the sum's midpoint before its first frame. */
    int64_t midpoint = frame->wall_ns - (sum->length_ns + frame->length_ns) / 2;
    return minute_of(frame_midpoint(frame)) == minute_of(rollup->first_ns) && midpoint >= rollup->first_ns;
}

Frame *rollup_add(Rollup *rollup, const Frame *frame)
{
    Frame *finished = rollup->frame && !belongs(rollup, frame) ? rollup_finish(rollup) : NULL;
    if (!rollup->frame) {
        rollup->frame = frame_new(frame->layout, frame->roster);
        rollup->frame->intervals = 0;
        rollup->frame->phase = xstrdup(frame->phase);
        rollup->frame->repeat = frame->repeat;
        rollup->first_ns = frame_midpoint(frame);
    }
    Frame *sum = rollup->frame;
    if (frame->roster != sum->roster) {
        count_roster(rollup);
        roster_unref(EXCHANGE(sum->roster, roster_ref(frame->roster)));
    }
    rollup->roster_ns += frame->length_ns;
    rollup->roster_intervals++;
    sum->wall_ns = frame->wall_ns;
    sum->monotonic_ns = frame->monotonic_ns;
    sum->length_ns += frame->length_ns;
    sum->intervals++;
    ARRAY_FOREACH (sample, frame->samples)
        add_sample(rollup, sample, MAX(frame->length_ns, 1));
    return finished;
}

static int compare_entries(const void *left, const void *right)
{
    uint64_t a = ((const MapEntry *)left)->key, b = ((const MapEntry *)right)->key;
    return (a > b) - (a < b);
}

static MapEntry *sorted_entries(const Map *map)
{
    MapEntry *entries = xcalloc(map->count, sizeof(*entries)), *next = entries;
    MAP_FOREACH (entry, map)
        *next++ = *entry;
    qsort(entries, map->count, sizeof(*entries), compare_entries);
    return entries;
}

static void finish_sum(const Rollup *rollup, SampleSum *sum)
{
    const TargetPresence *presence = map_get(&rollup->presences, sum->sample.target);
    uint16_t column = sum->sample.column;
    bool gauge = column < COLUMN_CPUS_USED && rollup->frame->layout->columns.items[column].gauge;
    if (sum->unknown == sum->spread.samples)
        sum->spread.lowest = 0;
    else if (gauge)
        sum->spread.samples -= sum->unknown; /* They would pull its mean down. */
    if (!gauge && presence && presence->intervals > sum->spread.samples) {
        sum->spread.lowest = 0;
        sum->sample.quality = quality_of_sum(sum->sample.quality, QUALITY_EXACT);
    }
    sum->sample.coverage = sum->coverage / sum->sampled_ns;
}

static void finish_samples(Rollup *rollup)
{
    Frame *frame = rollup->frame;
    SCOPED(free) MapEntry *entries = sorted_entries(&rollup->sums);
    ARRAY_RESERVE(frame->samples, rollup->sums.count);
    frame->spreads = xcalloc(rollup->sums.count, sizeof(Spread));
    for (size_t i = 0; i < rollup->sums.count; i++) {
        SCOPED(free) SampleSum *sum = entries[i].value;
        finish_sum(rollup, sum);
        ARRAY_PUSH(frame->samples, sum->sample);
        frame->spreads[i] = sum->spread;
    }
    map_done(&rollup->sums);
}

static void finish_roster(Rollup *rollup)
{
    Frame *frame = rollup->frame;
    size_t count = rollup->presences.count;
    SCOPED(free) MapEntry *entries = sorted_entries(&rollup->presences);
    SCOPED(free) Target **targets = xcalloc(count, sizeof(*targets));
    SCOPED(free) int64_t *present_ns = xcalloc(count, sizeof(*present_ns));
    bool throughout = true;
    for (size_t i = 0; i < count; i++) {
        SCOPED(free) TargetPresence *presence = entries[i].value;
        targets[i] = presence->target;
        present_ns[i] = presence->present_ns;
        throughout &= presence->present_ns == frame->length_ns;
    }
    roster_unref(EXCHANGE(frame->roster, roster_new(targets, count)));
    frame->present_ns = throughout ? NULL : STEAL(present_ns);
    for (size_t i = 0; i < count; i++)
        target_unref(targets[i]);
    map_done(&rollup->presences);
}

Frame *rollup_finish(Rollup *rollup)
{
    if (!rollup->frame)
        return NULL;
    count_roster(rollup);
    finish_samples(rollup);
    finish_roster(rollup);
    return STEAL(rollup->frame);
}
