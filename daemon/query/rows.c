#include "query/rows.h"

#include <math.h>

#include "lib/text.h"
#include "query/group.h"

#define MAX_BYTES (128 << 20)

typedef struct {
    double total;
    uint64_t count;
} Readings;

/* A target of the present roster. */
typedef struct {
    uint32_t id;
    bool wanted;
    const Target *target;
    RowGroup *group;    /* NULL if it is not counted. */
    int64_t joined_ns;  /* Moved on by any time that it was absent. */
    Readings *readings; /* Of gauges in this stretch, for each input; NULL before the first. */
} RosterMember;

struct Rows {
    const SeriesSet *series;
    SummingState summing;
    int16_t input_of[LAYOUT_MAX_COLUMNS]; /* -1 for a column that is not read. */
    Roster *roster;
    RosterMember *members; /* One for each of its targets. */

    ARRAY(RowGroup *) groups;
    Map groups_by_name;
    bool unsorted;
    bool has_readings;
    int64_t step_start_ns;
    QueryRowList finished;

    bool per_run;
    Layout *pass; /* The layout and repeat of the present run. */
    uint32_t repeat, runs_begun;
};

Rows *rows_new(const SeriesSet *series, const Grouping *grouping, bool per_run)
{
    Rows *rows = xcalloc(1, sizeof(*rows));
    rows->series = series;
    rows->per_run = per_run;
    rows->summing = (SummingState){.grouping = grouping,
                                   .inputs = series->inputs.count,
                                   .bindings = xcalloc(series->inputs.count + 1, sizeof(InputBinding))};
    return rows;
}

static size_t member_count(const Rows *rows)
{
    return rows->roster ? rows->roster->count : 0;
}

/* The member's mean of each gauge counts for as long as it was there. */
static void hand_in_readings(const SummingState *summing, RosterMember *member)
{
    int64_t present_ns = summing->now.ns - MAX(member->joined_ns, summing->stretch_start_ns);
    for (size_t input = 0; member->readings && input < summing->inputs; input++) {
        const Readings *readings = &member->readings[input];
        if (readings->count == 0)
            continue;
        Gauge *gauge = &member->group->sums->cells[input].gauge;
        gauge->stretch_level += readings->total / readings->count * present_ns;
        gauge->stretch_ns += present_ns;
        gauge->stretch_targets++;
    }
    free(STEAL(member->readings));
}

static void end_stretch(Rows *rows)
{
    SummingState *summing = &rows->summing;
    ARRAY_FOREACH (group, rows->groups)
        row_group_settle(summing, *group);
    if (EXCHANGE(rows->has_readings, false)) {
        for (size_t i = 0; i < member_count(rows); i++)
            hand_in_readings(summing, &rows->members[i]);
        ARRAY_FOREACH (group, rows->groups)
            row_group_end_stretch(summing, *group);
    }
    summing->stretch_start_ns = summing->now.ns;
}

static void join(Rows *rows, RosterMember *member)
{
    RowKey key = grouping_key(rows->summing.grouping, member->target);
    member->group = map_get_named(&rows->groups_by_name, row_key_name(&key));
    if (!member->group) {
        member->group = *ARRAY_PUSH(rows->groups, row_group_new(&rows->summing, &key));
        map_put_named(&rows->groups_by_name, member->group->name, member->group);
        rows->unsorted = true;
    }
    member->joined_ns = rows->summing.now.ns;
    row_group_join(&rows->summing, member->group, member->target);
}

static void leave(const Rows *rows, RosterMember *member)
{
    if (!member->group)
        return;
    hand_in_readings(&rows->summing, member);
    row_group_leave(&rows->summing, STEAL(member->group), member->target);
}

static bool is_wanted(const SummingState *summing, const Target *target)
{
    if (summing->layout->overlapping)
        return grouping_wants_overlapping(summing->grouping, target);
    /* A box with nothing to give at this scope makes no row. */
    bool useful = target->kind != TARGET_BOX;
    for (size_t input = 0; !useful && input < summing->inputs; input++)
        useful = target_has_input(summing, target, input);
    return useful && grouping_wants(summing->grouping, target);
}

/* Moves the members that stay to their places in the new roster, and lets the others leave. */
static RosterMember *carry_members(Rows *rows, const Roster *roster)
{
    RosterMember *members = xcalloc(roster->count + 1, sizeof(RosterMember));
    size_t old = 0, old_count = member_count(rows);
    for (size_t i = 0; i < roster->count; i++) {
        const Target *target = roster->targets[i];
        for (; old < old_count && rows->members[old].id < target->id; old++)
            leave(rows, &rows->members[old]);
        RosterMember *member = &members[i];
        if (old < old_count && rows->members[old].id == target->id)
            *member = rows->members[old++];
        if (member->target == target)
            continue;
        if (member->group && member->target->intermittent != target->intermittent)
            leave(rows, member);
        member->id = target->id;
        member->target = target;
        member->wanted = member->wanted || is_wanted(&rows->summing, target);
        if (member->group)
            row_group_take_label(member->group, target);
    }
    for (; old < old_count; old++)
        leave(rows, &rows->members[old]);
    return members;
}

static bool has_ancestor(const Map *paths, const char *path)
{
    SCOPED(free) char *prefix = xstrdup(path);
    for (char *slash; (slash = strrchr(prefix, '/')) && slash > prefix;) {
        *slash = '\0';
        if (map_get_named(paths, prefix))
            return true;
    }
    return !text_equal(path, "/") && map_get_named(paths, "/");
}

static void use_roster(Rows *rows, Roster *roster)
{
    RosterMember *members = carry_members(rows, roster), *end = members + roster->count;
    free(EXCHANGE(rows->members, members));
    roster_unref(EXCHANGE(rows->roster, roster_ref(roster)));

    /* A cgroup includes its descendants, so a total takes only the outermost. */
    SCOPED(map_done) Map paths = {0};
    bool outermost_only = rows->summing.grouping->cgroups && grouping_is_total(rows->summing.grouping);
    for (RosterMember *member = members; outermost_only && member < end; member++)
        if (member->wanted)
            map_put_named(&paths, member->target->name, member);

    for (RosterMember *member = members; member < end; member++) {
        if (!member->wanted || (outermost_only && has_ancestor(&paths, member->target->name)))
            leave(rows, member);
        else if (!member->group)
            join(rows, member);
    }
}

static void drop_roster(Rows *rows)
{
    for (size_t i = 0; i < member_count(rows); i++)
        leave(rows, &rows->members[i]);
    free(STEAL(rows->members));
    roster_unref(STEAL(rows->roster));
}

static void use_layout(Rows *rows, Layout *layout)
{
    SummingState *summing = &rows->summing;
    drop_roster(rows);
    layout_unref(EXCHANGE(summing->layout, layout_ref(layout)));
    memset(rows->input_of, -1, sizeof(rows->input_of));
    for (size_t input = 0; input < summing->inputs; input++) {
        const Column *series = rows->series->inputs.items[input];
        int index = layout_find_column(layout, series->name);
        const Column *column = index >= 0 ? &layout->columns.items[index] : NULL;
        summing->bindings[input] = (InputBinding){.column = -1, .gauge = series->gauge};
        if (!column || column->gauge != series->gauge ||
            !grouping_has_column(summing->grouping, summing->grouping->by, column))
            continue;
        summing->bindings[input] = (InputBinding){index, column->gauge, column->scale / series->scale};
        rows->input_of[index] = input;
    }
}

static void follow_run(Rows *rows, const Frame *frame)
{
    bool new_pass = frame->repeat && frame->layout != rows->pass;
    if (!rows->per_run || frame->layout->overlapping || (frame->repeat == rows->repeat && !new_pass))
        return;
    end_stretch(rows);
    layout_unref(EXCHANGE(rows->pass, layout_ref(frame->layout)));
    rows->repeat = frame->repeat;
    rows->summing.run = frame->repeat ? ++rows->runs_begun : 0;
}

static void follow_span(Rows *rows, RowGroup *group, const Frame *frame)
{
    char repeat[16];
    const char *span = frame->phase ? frame->phase : "-";
    if (group->scope == SCOPE_REPEAT) {
        snprintf(repeat, sizeof(repeat), "%u", frame->repeat);
        span = frame->repeat ? repeat : "-";
    }
    if (group->sums && text_equal(group->sums->span, span))
        return;
    end_stretch(rows);
    row_group_use_span(&rows->summing, group, span);
}

static void add_sample(Rows *rows, RosterMember *member, size_t input, const Sample *sample, const Spread *spread,
                       double interval_ns)
{
    SumCell *cell = &member->group->sums->cells[input];
    const InputBinding *binding = &rows->summing.bindings[input];
    uint64_t samples = spread ? spread->samples : 1;
    cell->sampled_ns += samples * interval_ns;
    cell->coverage += samples * interval_ns * sample->coverage;
    cell->scaled |= sample->quality == QUALITY_SCALED;
    cell->partial |= sample->quality == QUALITY_PARTIAL;
    if (sample->quality == QUALITY_UNKNOWN) {
        cell->unknown_parts++;
    } else if (binding->gauge) {
        if (!member->readings)
            member->readings = xcalloc(rows->summing.inputs, sizeof(Readings));
        member->readings[input].total += sample->value * binding->factor;
        member->readings[input].count += samples;
        rows->has_readings = true;
    } else {
        cell->total += binding->factor == 1 ? sample->value : (uint64_t)round(sample->value * binding->factor);
        if (spread) {
            cell->lowest = spread->lowest;
            cell->highest = spread->highest;
        }
    }
}

/* The first member from `from` on whose id is at least this. */
static RosterMember *seek(RosterMember *from, RosterMember *end, uint32_t id)
{
    /* Ids rise by at least one, which bounds the search; with no gaps the last of them is it. */
    if (id >= from->id && id - from->id < (size_t)(end - from)) {
        end = from + (id - from->id);
        if (end->id == id)
            return end;
    }
    while (from < end) {
        RosterMember *middle = from + (end - from) / 2;
        if (middle->id < id)
            from = middle + 1;
        else
            end = middle;
    }
    return from;
}

static void add_samples(Rows *rows, const Frame *frame)
{
    RosterMember *member = rows->members, *end = member + member_count(rows);
    double interval_ns = (double)frame->length_ns / frame->intervals;
    for (size_t i = 0; i < frame->samples.count && member < end; i++) {
        const Sample *sample = &frame->samples.items[i];
        if (sample->column >= COLUMN_CPUS_USED || rows->input_of[sample->column] < 0)
            continue;
        if (member->id != sample->target)
            member = seek(member, end, sample->target);
        if (member < end && member->id == sample->target && member->group)
            add_sample(rows, member, rows->input_of[sample->column], sample, frame->spreads ? &frame->spreads[i] : NULL,
                       interval_ns);
    }
}

/* Takes back what settling will credit for the time that targets of a rollup were not there. */
static void discount_absences(Rows *rows, const Frame *frame)
{
    const SummingState *summing = &rows->summing;
    for (size_t i = 0; i < frame->roster->count; i++) {
        RosterMember *member = &rows->members[i];
        int64_t absent_ns = frame->length_ns - frame->present_ns[i];
        if (absent_ns <= 0 || !member->group)
            continue;
        Sums *sums = member->group->sums;
        member->group->absent_ns += absent_ns;
        member->joined_ns = MAX(member->joined_ns, summing->stretch_start_ns) + absent_ns;
        sums->cpu_ns -= member->target->kind == TARGET_CPU ? absent_ns : 0;
        for (size_t input = 0; input < summing->inputs; input++)
            sums->cells[input].part_ns -= target_has_input(summing, member->target, input) ? absent_ns : 0;
    }
    for (size_t i = 0; i < frame->roster->count; i++) {
        RowGroup *group = rows->members[i].group;
        if (frame->present_ns[i] >= frame->length_ns || !group)
            continue;
        __int128 present_ns = (__int128)group->members * frame->length_ns - EXCHANGE(group->absent_ns, 0);
        group->sums->length_ns -= MAX(frame->length_ns - present_ns, 0);
    }
}

int rows_add(Rows *rows, const Frame *frame, Error *error)
{
    SummingState *summing = &rows->summing;
    if (frame->length_ns > INT64_MAX / 2 - summing->now.ns)
        return error_set(error, -EBADMSG, "the store is damaged: the session's intervals add up to centuries");
    follow_run(rows, frame);
    if (frame->layout != summing->layout)
        use_layout(rows, frame->layout);
    if (frame->roster != rows->roster)
        use_roster(rows, frame->roster);

    size_t row_count = rows->groups.count;
    if (row_count > 0 && grouping_by_span(summing->grouping)) {
        follow_span(rows, rows->groups.items[0], frame);
        row_count = rows->groups.items[0]->step_sums.count;
    }
    if (row_count * (sizeof(RowGroup) + sizeof(Sums) + summing->inputs * sizeof(SumCell)) > MAX_BYTES)
        return error_set(error, ERROR_LIMIT,
                         "one step would take over %d MiB; narrow it with --cgroup, -e, --top or a shorter --step",
                         MAX_BYTES >> 20);

    add_samples(rows, frame);
    if (frame->present_ns)
        discount_absences(rows, frame);
    summing->now.ns += frame->length_ns;
    summing->now.frames++;
    return 0;
}

static int compare_groups(const void *left, const void *right)
{
    const RowGroup *a = *(RowGroup *const *)left, *b = *(RowGroup *const *)right;
    if (a->scope != b->scope)
        return a->scope < b->scope ? -1 : 1;
    return a->number != b->number ? (a->number < b->number ? -1 : 1) : strcmp(a->name, b->name);
}

static QueryRow describe_row(const Rows *rows, const RowGroup *group, const Sums *sums)
{
    bool left_out =
        grouping_is_total(rows->summing.grouping) || sums->length_ns < rows->summing.now.ns - rows->step_start_ns;
    return (QueryRow){
        .scope = group->scope,
        .name = sums->span ? sums->span : group->name,
        .label = group->label,
        .sums = {.sums = sums,
                 .length_ns = sums->length_ns / MAX(sums->runs.count, 1),
                 .incomplete = sums->intermittent && left_out,
                 .several_cgroups = group->several_cgroups},
    };
}

const QueryRowList *rows_finish(Rows *rows)
{
    end_stretch(rows);
    if (EXCHANGE(rows->unsorted, false))
        qsort(rows->groups.items, rows->groups.count, sizeof(RowGroup *), compare_groups);
    rows->finished.count = 0;
    ARRAY_FOREACH (group, rows->groups) {
        row_group_end_step(&rows->summing, *group);
        ARRAY_FOREACH (sums, (*group)->step_sums)
            if ((*sums)->length_ns > 0)
                ARRAY_PUSH(rows->finished, describe_row(rows, *group, *sums));
    }
    return &rows->finished;
}

void rows_clear(Rows *rows)
{
    size_t kept = 0;
    ARRAY_FOREACH (group, rows->groups) {
        if ((*group)->members == 0) {
            row_group_free(map_remove_named(&rows->groups_by_name, (*group)->name));
            continue;
        }
        row_group_clear(&rows->summing, *group);
        rows->groups.items[kept++] = *group;
    }
    rows->groups.count = kept;
    rows->step_start_ns = rows->summing.now.ns;
}

void rows_free(Rows *rows)
{
    drop_roster(rows);
    ARRAY_FOREACH (group, rows->groups)
        row_group_free(*group);
    free(rows->groups.items);
    map_done(&rows->groups_by_name);
    layout_unref(rows->summing.layout);
    layout_unref(rows->pass);
    free(rows->summing.bindings);
    free(rows->finished.items);
    free(rows);
}
