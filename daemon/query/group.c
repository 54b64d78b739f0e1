#include "query/group.h"

#include "lib/text.h"

static size_t sums_size(const SummingState *summing)
{
    return sizeof(Sums) + summing->inputs * sizeof(SumCell);
}

static void add_sums(const SummingState *summing, RowGroup *group, const char *span)
{
    group->sums = *ARRAY_PUSH(group->step_sums, xcalloc(1, sums_size(summing)));
    group->sums->span = xstrdup(span);
}

static void drop_sums(RowGroup *group)
{
    ARRAY_FOREACH (sums, group->step_sums) {
        free((*sums)->span);
        free(*sums);
    }
    group->step_sums.count = 0;
    group->sums = NULL;
}

RowGroup *row_group_new(const SummingState *summing, const RowKey *key)
{
    RowGroup *group = xcalloc(1, sizeof(*group) + summing->inputs * sizeof(ColumnPresence));
    group->scope = key->scope;
    group->number = key->number;
    group->name = xstrdup(row_key_name(key));
    if (!grouping_by_span(summing->grouping))
        add_sums(summing, group, NULL);
    return group;
}

void row_group_free(RowGroup *group)
{
    drop_sums(group);
    free(group->step_sums.items);
    free(group->name);
    free(group->label);
    free(group->first_cgroup);
    free(group);
}

/* An overlapping frame is part of a run that the other frames count. */
static void count_run(const SummingState *summing, RunCount *of_sums, RunCount *of_group)
{
    if (!summing->run || summing->layout->overlapping)
        return;
    of_sums->count += EXCHANGE(of_sums->last, summing->run) != summing->run;
    of_group->count += EXCHANGE(of_group->last, summing->run) != summing->run;
}

static void settle_cell(const SummingState *summing, RowGroup *group, size_t input, Elapsed elapsed)
{
    SumCell *cell = &group->sums->cells[input];
    ColumnPresence *presence = &group->presences[input];
    if (presence->targets > 0) {
        cell->parts += presence->targets * elapsed.frames;
        cell->part_ns += (double)presence->targets * elapsed.ns;
        /* A CPU or box may be of a type that lacks the event, but a cgroup without it leaves a hole. */
        cell->partial |= !summing->grouping->machine && !presence->by_command &&
                         presence->targets < group->members - group->commands;
        count_run(summing, &cell->runs, &presence->runs);
        return;
    }
    /* Each pass of a measured command counts only some of the events. */
    if (!summing->run && !summing->layout->overlapping)
        cell->missing_ns += elapsed.ns;
    if (summing->bindings[input].column < 0)
        return;
    const Column *column = &summing->layout->columns.items[summing->bindings[input].column];
    if (summing->grouping->selection->boxes && (!column->unsupported || group->cpus == 0))
        return;
    bool lacks_machine = column->kind == COLUMN_PRESSURE && summing->grouping->machine && !column->unsupported;
    cell->expected |= !lacks_machine && grouping_has_column(summing->grouping, group->scope, column);
}

void row_group_settle(const SummingState *summing, RowGroup *group)
{
    Elapsed elapsed = {summing->now.ns - group->settled.ns, summing->now.frames - group->settled.frames};
    group->settled = summing->now;
    if (elapsed.frames == 0 || group->members == 0)
        return;
    group->sums->length_ns += elapsed.ns;
    group->sums->cpu_ns += (double)group->cpus * elapsed.ns;
    group->sums->intermittent |= group->intermittents > 0;
    count_run(summing, &group->sums->runs, &group->runs);
    for (size_t input = 0; input < summing->inputs; input++)
        settle_cell(summing, group, input, elapsed);
}

/* `change` is 1 or -1. */
static void count_member(const SummingState *summing, RowGroup *group, const Target *target, int change)
{
    row_group_settle(summing, group);
    group->members += change;
    group->cpus += target->kind == TARGET_CPU ? change : 0;
    group->intermittents += target->intermittent ? change : 0;
    bool is_command = summing->grouping->of_command && summing->grouping->cgroups && target->kind == TARGET_PID;
    group->commands += is_command ? change : 0;
    for (size_t input = 0; input < summing->inputs; input++) {
        bool presences = target_has_input(summing, target, input);
        group->presences[input].targets += presences ? change : 0;
        group->presences[input].by_command |= presences && is_command;
    }
}

void row_group_take_label(RowGroup *group, const Target *target)
{
    bool own_row = group->scope == SCOPE_CGROUP || group->scope == SCOPE_PID;
    if (own_row && target->label && !text_equal(group->label, target->label))
        free(EXCHANGE(group->label, xstrdup(target->label)));
}

void row_group_join(const SummingState *summing, RowGroup *group, const Target *target)
{
    count_member(summing, group, target, 1);
    row_group_take_label(group, target);
    if (target->kind != TARGET_CGROUP || group->scope == SCOPE_CGROUP)
        return;
    if (!group->first_cgroup)
        group->first_cgroup = xstrdup(target->name);
    group->several_cgroups |= !text_equal(group->first_cgroup, target->name);
}

void row_group_leave(const SummingState *summing, RowGroup *group, const Target *target)
{
    count_member(summing, group, target, -1);
}

void row_group_end_stretch(const SummingState *summing, RowGroup *group)
{
    int64_t length_ns = summing->now.ns - summing->stretch_start_ns;
    /* Each run weighs the same, however long it took. */
    double weight_per_ns = summing->run ? 1.0 / length_ns : 1;
    for (size_t input = 0; group->sums && input < summing->inputs; input++) {
        SumCell *cell = &group->sums->cells[input];
        const Gauge *gauge = &cell->gauge;
        if (!summing->bindings[input].gauge || gauge->stretch_targets == 0)
            continue;
        cell->partial |= gauge->stretch_targets < group->presences[input].targets;
        cell->gauge = (Gauge){.level = gauge->level + gauge->stretch_level * weight_per_ns,
                              .weight = gauge->weight + MIN(gauge->stretch_ns, length_ns) * weight_per_ns};
    }
}

void row_group_use_span(const SummingState *summing, RowGroup *group, const char *span)
{
    ARRAY_FOREACH (sums, group->step_sums)
        if (text_equal((*sums)->span, span)) {
            group->sums = *sums;
            return;
        }
    add_sums(summing, group, span);
}

/* A phase is averaged over all runs, also those that lacked it, so that the phases add up to the total. */
void row_group_end_step(const SummingState *summing, RowGroup *group)
{
    if (group->scope != SCOPE_PHASE)
        return;
    ARRAY_FOREACH (sums, group->step_sums) {
        (*sums)->runs = group->runs;
        for (size_t input = 0; input < summing->inputs; input++)
            (*sums)->cells[input].runs = group->presences[input].runs;
    }
}

void row_group_clear(const SummingState *summing, RowGroup *group)
{
    if (grouping_by_span(summing->grouping))
        drop_sums(group);
    else
        memset(group->sums, 0, sums_size(summing));
}
