#include "collect/builder.h"

#include "lib/map.h"

#define MIN_DROPPED_KEPT 1024

struct FrameBuilder {
    Layout *layout;
    ARRAY(Target *) targets; /* By rising id. */
    ARRAY(uint32_t) retiring;
    uint32_t next_id;
    /* By name, the targets that were dropped and may return. When the first is full, it takes the second's place. */
    Map dropped, dropped_earlier;
    size_t peak_count;
    Roster *roster; /* NULL once the targets have changed. */
    ARRAY(Sample) samples;
    bool unsorted;
};

FrameBuilder *builder_new(Layout *layout)
{
    FrameBuilder *builder = xcalloc(1, sizeof(*builder));
    builder->layout = layout_ref(layout);
    return builder;
}

static void forget_all(Map *targets)
{
    MAP_FOREACH (entry, targets)
        target_unref(entry->value);
    map_done(targets);
}

void builder_free(FrameBuilder *builder)
{
    if (!builder)
        return;
    ARRAY_FOREACH (target, builder->targets)
        target_unref(*target);
    free(builder->targets.items);
    free(builder->retiring.items);
    forget_all(&builder->dropped);
    forget_all(&builder->dropped_earlier);
    free(builder->samples.items);
    roster_unref(builder->roster);
    layout_unref(builder->layout);
    free(builder);
}

static int compare_id_to_target(const void *id, const void *target)
{
    uint32_t a = *(const uint32_t *)id, b = (*(Target *const *)target)->id;
    return (a > b) - (a < b);
}

static Target **find_target(const FrameBuilder *builder, uint32_t id)
{
    if (builder->targets.count == 0)
        return NULL;
    return bsearch(&id, builder->targets.items, builder->targets.count, sizeof(Target *), compare_id_to_target);
}

static Target *take_dropped(FrameBuilder *builder, const char *name)
{
    return map_remove_named(&builder->dropped, name) ?: map_remove_named(&builder->dropped_earlier, name);
}

static bool is_same_target(const Target *a, const Target *b)
{
    return a->kind == b->kind && a->key == b->key && a->intermittent == b->intermittent &&
           memcmp(&a->columns, &b->columns, sizeof(ColumnSet)) == 0;
}

void builder_return_target(FrameBuilder *builder, Target *target)
{
    assert(target->id < builder->next_id && !find_target(builder, target->id));
    size_t index = builder->targets.count;
    while (index > 0 && builder->targets.items[index - 1]->id > target->id)
        index--;
    *ARRAY_OPEN_GAP(builder->targets, index) = target;
    builder->peak_count = MAX(builder->peak_count, builder->targets.count);
    roster_unref(STEAL(builder->roster));
}

uint32_t builder_add_target(FrameBuilder *builder, Target *target)
{
    SCOPED(target_unref) Target *earlier = take_dropped(builder, target->name);
    target->id = earlier && is_same_target(earlier, target) ? earlier->id : builder->next_id++;
    builder_return_target(builder, target);
    return target->id;
}

void builder_replace_target(FrameBuilder *builder, Target *target)
{
    Target **slot = find_target(builder, target->id);
    assert(slot && is_same_target(*slot, target));
    target_unref(*slot);
    *slot = target;
    roster_unref(STEAL(builder->roster));
}

const Target *builder_target(const FrameBuilder *builder, uint32_t id)
{
    Target **slot = find_target(builder, id);
    return slot ? *slot : NULL;
}

void builder_retire_target(FrameBuilder *builder, uint32_t id)
{
    ARRAY_PUSH(builder->retiring, id);
}

void builder_end_target(FrameBuilder *builder, uint32_t id)
{
    Target **slot = find_target(builder, id);
    if (!slot)
        return;
    target_unref(*slot);
    ARRAY_REMOVE_AT(builder->targets, slot);
    roster_unref(STEAL(builder->roster));
}

void builder_drop_target(FrameBuilder *builder, uint32_t id)
{
    Target **slot = find_target(builder, id);
    if (!slot)
        return;
    if (builder->dropped.count >= MAX(builder->peak_count, MIN_DROPPED_KEPT)) {
        forget_all(&builder->dropped_earlier);
        builder->dropped_earlier = EXCHANGE(builder->dropped, (Map){0});
    }
    target_unref(take_dropped(builder, (*slot)->name));
    map_put_named(&builder->dropped, (*slot)->name, target_ref(*slot));
    builder_end_target(builder, id);
}

static int compare_samples(const void *left, const void *right)
{
    const Sample *a = left, *b = right;
    if (a->target != b->target)
        return a->target < b->target ? -1 : 1;
    return a->column - b->column;
}

static void add_sample(FrameBuilder *builder, Sample sample)
{
    assert(sample.column < builder->layout->columns.count || sample.column >= COLUMN_CPUS_USED);
    bool gauge = sample.column < COLUMN_CPUS_USED && builder->layout->columns.items[sample.column].gauge;
    if (sample.value == 0 && sample.quality == QUALITY_EXACT && !gauge)
        return;
    const Sample *added = ARRAY_PUSH(builder->samples, sample);
    builder->unsorted |= builder->samples.count > 1 && compare_samples(added - 1, added) > 0;
}

void builder_add_tally(FrameBuilder *builder, uint32_t target, size_t column, const Tally *tally)
{
    add_sample(builder, tally_sample(tally, target, column));
}

void builder_add_exact(FrameBuilder *builder, uint32_t target, size_t column, uint64_t value)
{
    builder_add_tally(builder, target, column, &(Tally){.count = value, .value = value});
}

void builder_add_unknown(FrameBuilder *builder, uint32_t target, size_t column)
{
    builder_add_tally(builder, target, column, &(Tally){.missing = true});
}

void builder_add_cpus_used(FrameBuilder *builder, uint32_t target, const uint64_t *words, size_t word_count)
{
    for (size_t word = 0; word < word_count; word++)
        builder_add_exact(builder, target, COLUMN_CPUS_USED + word, words[word]);
}

Frame *builder_finish(FrameBuilder *builder)
{
    if (!builder->roster)
        builder->roster = roster_new(builder->targets.items, builder->targets.count);
    if (builder->unsorted)
        qsort(builder->samples.items, builder->samples.count, sizeof(Sample), compare_samples);
    builder->unsorted = false;

    Frame *frame = frame_new(builder->layout, builder->roster);
    frame->samples.count = frame->samples.capacity = builder->samples.count;
    builder->samples.count = 0;
    frame->samples.items = xmemdup(builder->samples.items, frame->samples.count * sizeof(Sample));

    ARRAY_FOREACH (id, builder->retiring)
        builder_drop_target(builder, *id);
    builder->retiring.count = 0;
    return frame;
}
