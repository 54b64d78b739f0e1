/* A frame has no sample for an idle target, yet that target's row must still gain the frame's time. To avoid visiting
 * every row in every frame, `Rows.now` keeps one running total of time, and each row remembers how much of it it has
 * been given. settle() gives it the rest at once, just before its members change and when the step ends.
 *
 * An idle command or process is not even in the roster. Its row gathers only the time in which it is, and is given the
 * whole step's length, and its runs, when it is listed. `Rows.idle` keeps those. */
#include "query/rows.h"

#include <assert.h>
#include <math.h>

#include "lib/budget.h"
#include "lib/text.h"

/* For the sums of one step. */
#define MAX_BYTES (144 << 20)
/* What a row takes in maps, lists and the allocator, beside its own bytes. */
#define ROW_OVERHEAD_BYTES 256
/* Above the bits that a process's key has after twenty years without a reboot. */
#define REBOOTS_SHIFT 58

typedef struct {
    int64_t ns;
    uint64_t frames;
} Elapsed;

/* Where the present layout has one of the query's inputs. */
typedef struct {
    int column; /* -1 if this layout or scope lacks it. */
    bool gauge;
    double factor;        /* From this layout's scale to the series'. */
    ScopeSet expected_in; /* Rows of these scopes show it as unsupported if none of their members has it. */
} InputBinding;

/* What one member has read of one gauge in the present stretch. */
struct GaugeReadings {
    double total;
    uint64_t count;
};

/* Which of a row's members have one input. */
typedef struct {
    uint32_t targets;
    bool by_command; /* It is a measured command's time or size, which no cgroup or other process should have. */
    RunCount runs;
} ColumnPresence;

/* All targets of one name, of one socket and so on. */
struct Row {
    Scope scope;
    int64_t number;
    uint64_t instance;
    Row *namesake; /* The next row of this name, which is another instance. */
    char *name, *label;
    char *first_cgroup; /* Of a total. */
    bool several_cgroups;
    bool discarded;

    /* How many members it has at present: in all, and of some sorts. */
    uint32_t members, cpus, intermittents, commands;
    Elapsed settled;    /* Rows.now, when settle() last ran. */
    __int128 absent_ns; /* Scratch space for discount_absences(). */

    Sums *sums;          /* Where frames go at present. */
    ARRAY(Sums *) spans; /* One for each phase or repeat, where rows are those. Otherwise there is only `sums`. */
    RunCount runs;
    ColumnPresence presences[]; /* One for each input. */
};

/* Settle every row before changing the layout, the bindings or the run. */
struct Rows {
    const SeriesSet *series;
    const Grouping *grouping;
    size_t inputs;

    Layout *layout;
    bool has_processes; /* That layout. */
    uint64_t reboots;
    InputBinding *bindings;               /* One for each input. */
    int16_t input_of[LAYOUT_MAX_COLUMNS]; /* For each column of the layout; -1 if it is not read. */
    Members members;

    ARRAY(Row *) all;
    Map by_name;     /* To the first of each name. */
    size_t departed; /* How many have no member. */
    size_t name_bytes;
    MemoryCharge charge;
    bool unsorted;
    QueryRowList finished;

    Elapsed now; /* The sum of all frames so far. */
    int64_t step_start_ns, stretch_start_ns;
    Sums *idle;        /* Of this step, if rows fill steps. Otherwise NULL. */
    bool has_readings; /* Some member has read a gauge in this stretch. */

    bool per_run;
    uint32_t run; /* Numbers each repeat and pass from 1, if `per_run`. Otherwise, and outside any, it is 0. */
    uint32_t runs_begun;
    Layout *run_layout; /* Each pass has its own. */
    uint32_t run_repeat;
};

static_assert(60000 * (sizeof(Row) + sizeof(Sums) + 20 * sizeof(SumCell)) <= MAX_BYTES,
              "the manual promises 60,000 rows with 20 events");

static size_t sums_size(const Rows *rows)
{
    return sizeof(Sums) + rows->inputs * sizeof(SumCell);
}

static void add_span(const Rows *rows, Row *row, const char *span)
{
    row->sums = xcalloc(1, sums_size(rows));
    row->sums->span = xstrdup(span);
    ARRAY_PUSH(row->spans, row->sums);
}

static void drop_spans(Row *row)
{
    ARRAY_FOREACH (sums, row->spans) {
        free((*sums)->span);
        free(*sums);
    }
    row->spans.count = 0;
    row->sums = NULL;
}

/* A query may make millions, so a row shares one allocation with its sums and its name. */
static Row *new_row(const Rows *rows, const RowKey *key)
{
    const char *name = row_key_name(key);
    size_t sums_offset = roundup(sizeof(Row) + rows->inputs * sizeof(ColumnPresence), _Alignof(Sums));
    size_t name_offset = sums_offset + sums_size(rows), name_size = strlen(name) + 1;
    Row *row = xcalloc(1, name_offset + name_size);
    row->scope = key->scope;
    row->number = key->number;
    row->instance = key->instance;
    row->name = memcpy((char *)row + name_offset, name, name_size);
    if (!grouping_by_span(rows->grouping))
        row->sums = (Sums *)((char *)row + sums_offset);
    return row;
}

static Row *find_or_add_row(Rows *rows, const RowKey *key)
{
    Row *first = map_get_named(&rows->by_name, row_key_name(key));
    for (Row *row = first; row; row = row->namesake)
        if (row->instance == key->instance)
            return row;
    Row *row = new_row(rows, key);
    row->namesake = first;
    ARRAY_PUSH(rows->all, row);
    map_put_named(&rows->by_name, row->name, row);
    rows->departed++;
    rows->name_bytes += strlen(row->name);
    rows->unsorted = true;
    return row;
}

static void unlist_name(Rows *rows, const Row *row)
{
    Row *first = map_remove_named(&rows->by_name, row->name), **link = &first;
    while (*link != row)
        link = &(*link)->namesake;
    *link = row->namesake;
    if (first)
        map_put_named(&rows->by_name, first->name, first);
}

/* The caller takes it out of `rows->all`. */
static void free_row(Rows *rows, Row *row)
{
    assert(row->members == 0);
    rows->departed--;
    rows->name_bytes -= strlen(row->name);
    unlist_name(rows, row);
    drop_spans(row);
    free(row->spans.items);
    free(row->label);
    free(row->first_cgroup);
    free(row);
}

/* Time. */

/* An overlapping frame is part of a run that the other frames count, unless its phase is all that is read. */
static bool is_part_of_other_run(const Rows *rows, const Layout *layout)
{
    return layout->overlapping && !rows->grouping->selection->phase;
}

static void count_run(const Rows *rows, RunCount *runs)
{
    if (!rows->run || is_part_of_other_run(rows, rows->layout) || runs->last == rows->run)
        return;
    runs->last = rows->run;
    runs->count++;
}

static void settle_cell(const Rows *rows, Row *row, size_t input, Elapsed elapsed)
{
    SumCell *cell = &row->sums->cells[input];
    ColumnPresence *presence = &row->presences[input];
    if (presence->targets > 0) {
        cell->parts += presence->targets * elapsed.frames;
        cell->part_ns += (double)presence->targets * elapsed.ns;
        /* A CPU or box may be of a type that has no such event, but a cgroup without it leaves a hole in the sum. */
        if (!grouping_reads_machine(rows->grouping) && !presence->by_command)
            cell->partial |= presence->targets < row->members - row->commands;
        count_run(rows, &cell->runs);
        count_run(rows, &presence->runs);
        return;
    }
    /* Each pass of a measured command counts only some of the events, so there nothing is missing. */
    if (!rows->run && !rows->layout->overlapping)
        cell->missing_ns += elapsed.ns;
    bool is_box = rows->grouping->selection->boxes && row->cpus == 0;
    if (!is_box && rows->bindings[input].expected_in & SCOPE_BIT(row->scope))
        cell->expected = true;
}

/* Gives the row the time since it was last settled, through all of which it had the same members. */
static void settle(const Rows *rows, Row *row)
{
    Elapsed elapsed = {rows->now.ns - row->settled.ns, rows->now.frames - row->settled.frames};
    row->settled = rows->now;
    if (elapsed.frames == 0 || row->members == 0)
        return;
    assert(row->sums); /* A row by span gets its first Sums in the frame in which it joins. */
    row->sums->length_ns += elapsed.ns;
    row->sums->cpu_ns += (double)row->cpus * elapsed.ns;
    row->sums->intermittent |= row->intermittents > 0;
    count_run(rows, &row->sums->runs);
    count_run(rows, &row->runs);
    for (size_t input = 0; input < rows->inputs; input++)
        settle_cell(rows, row, input, elapsed);
}

static void add_idle_time(const Rows *rows, int64_t length_ns)
{
    rows->idle->length_ns += length_ns;
    count_run(rows, &rows->idle->runs);
    for (size_t input = 0; input < rows->inputs; input++) {
        if (rows->bindings[input].column < 0)
            continue;
        rows->idle->cells[input].parts++;
        count_run(rows, &rows->idle->cells[input].runs);
    }
}

/* The row was idle for the rest of the step. */
static void fill_step(const Rows *rows, Sums *sums)
{
    if (sums->length_ns >= rows->idle->length_ns)
        return;
    sums->runs = rows->idle->runs;
    for (size_t input = 0; input < rows->inputs; input++) {
        sums->cells[input].runs = rows->idle->cells[input].runs;
        if (!rows->series->inputs.items[input]->gauge)
            sums->cells[input].lowest = 0;
    }
}

/* Gauges. A stretch is the part of a step that lies in one phase and run. */

/* Adds the member's mean of each gauge to its row, weighted by the time for which it was there. */
static void take_readings(const Rows *rows, Member *member)
{
    if (!member->readings)
        return;
    int64_t present_ns = rows->now.ns - MAX(member->joined_ns, rows->stretch_start_ns);
    for (size_t input = 0; input < rows->inputs; input++) {
        const GaugeReadings *readings = &member->readings[input];
        if (readings->count == 0)
            continue;
        Gauge *gauge = &member->row->sums->cells[input].gauge;
        gauge->stretch_level += readings->total / readings->count * present_ns;
        gauge->stretch_ns += present_ns;
        gauge->stretch_targets++;
    }
    free(STEAL(member->readings));
}

static void close_gauges(const Rows *rows, Row *row)
{
    int64_t length_ns = rows->now.ns - rows->stretch_start_ns;
    /* Each run weighs the same, however long it took. */
    double weight_per_ns = rows->run ? 1.0 / length_ns : 1;
    for (size_t input = 0; input < rows->inputs; input++) {
        SumCell *cell = &row->sums->cells[input];
        const Gauge *gauge = &cell->gauge;
        if (!rows->bindings[input].gauge || gauge->stretch_targets == 0)
            continue;
        cell->partial |= gauge->stretch_targets < row->presences[input].targets;
        cell->gauge = (Gauge){.level = gauge->level + gauge->stretch_level * weight_per_ns,
                              .weight = gauge->weight + MIN(gauge->stretch_ns, length_ns) * weight_per_ns};
    }
}

static void end_stretch(Rows *rows)
{
    ARRAY_FOREACH (row, rows->all)
        settle(rows, *row);
    if (rows->has_readings) {
        for (size_t i = 0; i < rows->members.count; i++)
            take_readings(rows, &rows->members.items[i]);
        ARRAY_FOREACH (row, rows->all)
            if ((*row)->sums)
                close_gauges(rows, *row);
    }
    rows->has_readings = false;
    rows->stretch_start_ns = rows->now.ns;
}

/* Members. */

static bool has_input(const Rows *rows, const Target *target, size_t input)
{
    return rows->bindings[input].column >= 0 && columns_have(&target->columns, rows->bindings[input].column);
}

/* `change` is 1 or -1. */
static void count_member(Rows *rows, Row *row, const Target *target, int change)
{
    assert(change > 0 || row->members > 0);
    settle(rows, row);
    const Grouping *grouping = rows->grouping;
    /* Of the processes in a command's session, only its own has the last column, which is its size. */
    bool is_command = grouping->of_command && target->kind == TARGET_PID &&
                      columns_have(&target->columns, rows->layout->columns.count - 1);
    rows->departed -= row->members == 0;
    row->members += change;
    rows->departed += row->members == 0;
    if (target->kind == TARGET_CPU)
        row->cpus += change;
    if (target->intermittent)
        row->intermittents += change;
    if (is_command)
        row->commands += change;
    for (size_t input = 0; input < rows->inputs; input++) {
        if (!has_input(rows, target, input))
            continue;
        row->presences[input].targets += change;
        row->presences[input].by_command |= is_command;
    }
}

static void take_label(void *context, Member *member)
{
    (void)context;
    Row *row = member->row;
    const char *label = member->target->label;
    if (scope_infos[row->scope].role != LISTS_TARGETS || !label || text_equal(row->label, label))
        return;
    free(row->label);
    row->label = xstrdup(label);
}

static void join(void *context, Member *member)
{
    Rows *rows = context;
    const Target *target = member->target;
    RowKey key = grouping_key(rows->grouping, target);
    /* A key is unique only until the machine reboots. */
    if (key.instance != 0)
        key.instance += rows->reboots << REBOOTS_SHIFT;
    Row *row = find_or_add_row(rows, &key);
    member->row = row;
    member->joined_ns = rows->now.ns;
    count_member(rows, row, target, 1);
    take_label(rows, member);

    if (!kind_nests(target->kind) || !grouping_is_total(rows->grouping))
        return;
    if (!row->first_cgroup)
        row->first_cgroup = xstrdup(target->name);
    row->several_cgroups |= !text_equal(row->first_cgroup, target->name);
}

static void leave(void *context, Member *member)
{
    Rows *rows = context;
    take_readings(rows, member);
    count_member(rows, member->row, member->target, -1);
    member->row = NULL;
}

/* Layouts, runs and phases. */

static ScopeSet scopes_expecting(const Grouping *grouping, const Column *column)
{
    /* Where each box has a row, an event that some box counts is not missing from the CPUs' rows. */
    if (grouping->selection->boxes && !column->unsupported)
        return 0;
    /* The machine's own values are absent, not unsupported, from a session that counts only some CPUs. */
    if (grouping_reads_machine(grouping) && !column_is_event(column) && !column->unsupported)
        return 0;
    if (grouping_is_total(grouping) || grouping_reads_machine(grouping))
        return SCOPE_BIT(grouping->by);
    ScopeSet scopes = 0;
    KindSet kinds = column_kinds(column);
    for (TargetKind kind = 0; kind < TARGET_KIND_COUNT; kind++)
        if (kinds & KIND_BIT(kind))
            scopes |= SCOPE_BIT(kind_infos[kind].scope);
    return scopes;
}

static void use_layout(Rows *rows, Layout *layout)
{
    members_clear(&rows->members);
    rows->reboots += rows->layout && !text_equal(rows->layout->boot_id, layout->boot_id);
    layout_unref(rows->layout);
    rows->layout = layout_ref(layout);
    rows->has_processes = layout_has_processes(layout);
    rows->members.overlapping = layout->overlapping;
    rows->members.columns = (ColumnSet){0};
    memset(rows->input_of, -1, sizeof(rows->input_of));

    for (size_t input = 0; input < rows->inputs; input++) {
        const Column *series = rows->series->inputs.items[input];
        rows->bindings[input] = (InputBinding){.column = -1, .gauge = series->gauge};
        int index = layout_find_column(layout, series->name);
        const Column *column = index >= 0 ? &layout->columns.items[index] : NULL;
        if (!column || column->gauge != series->gauge || !grouping_has_column(rows->grouping, column))
            continue;
        rows->bindings[input] = (InputBinding){.column = index,
                                               .gauge = column->gauge,
                                               .factor = column->scale / series->scale,
                                               .expected_in = scopes_expecting(rows->grouping, column)};
        rows->input_of[index] = input;
        columns_add(&rows->members.columns, index);
    }
}

static void follow_run(Rows *rows, const Frame *frame)
{
    bool new_pass = frame->repeat && frame->layout != rows->run_layout;
    if (!rows->per_run || is_part_of_other_run(rows, frame->layout) || (frame->repeat == rows->run_repeat && !new_pass))
        return;
    end_stretch(rows);
    layout_unref(rows->run_layout);
    rows->run_layout = layout_ref(frame->layout);
    rows->run_repeat = frame->repeat;
    rows->runs_begun++;
    rows->run = frame->repeat ? rows->runs_begun : 0;
}

/* Points the one row of a query by phase or repeat at the sums for this frame's. */
static void follow_span(Rows *rows, Row *row, const Frame *frame)
{
    char repeat[16];
    const char *span = frame->phase ? frame->phase : "-";
    if (row->scope == SCOPE_REPEAT) {
        snprintf(repeat, sizeof(repeat), "%u", frame->repeat);
        span = frame->repeat ? repeat : "-";
    }
    if (row->sums && text_equal(row->sums->span, span))
        return;
    end_stretch(rows);
    ARRAY_FOREACH (sums, row->spans) {
        if (text_equal((*sums)->span, span)) {
            row->sums = *sums;
            return;
        }
    }
    add_span(rows, row, span);
}

/* Samples. */

static void add_sample(Rows *rows, Member *member, const Sample *sample, const Spread *spread, double interval_ns)
{
    size_t input = rows->input_of[sample->column];
    SumCell *cell = &member->row->sums->cells[input];
    const InputBinding *binding = &rows->bindings[input];
    uint64_t samples = spread ? spread->samples : 1;
    cell->sampled_ns += samples * interval_ns;
    cell->coverage += samples * interval_ns * sample->coverage;
    cell->scaled |= sample->quality == QUALITY_SCALED;
    cell->partial |= sample->quality == QUALITY_PARTIAL;
    /* A rollup does not say how many of its intervals were unknown, but each had a coverage of 0. */
    if (spread && sample->quality == QUALITY_PARTIAL && !binding->gauge)
        cell->uncounted_ns += samples * interval_ns * (COVERAGE_FULL - sample->coverage) / COVERAGE_FULL;
    if (sample->quality == QUALITY_UNKNOWN) {
        if (!binding->gauge)
            cell->uncounted_ns += samples * interval_ns;
        cell->unknown_parts++;
    } else if (binding->gauge) {
        if (!member->readings)
            member->readings = xcalloc(rows->inputs, sizeof(GaugeReadings));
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

static void add_samples(Rows *rows, const Frame *frame)
{
    Member *member = rows->members.items, *end = member + rows->members.count;
    double interval_ns = (double)frame->length_ns / frame->intervals;
    for (size_t i = 0; i < frame->samples.count && member < end; i++) {
        const Sample *sample = &frame->samples.items[i];
        if (sample->column >= COLUMN_CPUS_USED || rows->input_of[sample->column] < 0)
            continue;
        if (member->id != sample->target)
            member = members_seek(&rows->members, member, sample->target);
        if (member < end && member->id == sample->target && member->row)
            add_sample(rows, member, sample, frame->spreads ? &frame->spreads[i] : NULL, interval_ns);
    }
}

/* settle() gives each member the whole of a frame, but a rollup's may have been there for only part of it. This
 * subtracts the difference in advance. */
static void discount_absences(Rows *rows, const Frame *frame)
{
    assert(frame->roster->count == rows->members.count);
    for (size_t i = 0; i < rows->members.count; i++) {
        Member *member = &rows->members.items[i];
        int64_t absent_ns = frame->length_ns - frame->present_ns[i];
        if (absent_ns <= 0 || !member->row)
            continue;
        Sums *sums = member->row->sums;
        member->row->absent_ns += absent_ns;
        member->joined_ns = MAX(member->joined_ns, rows->stretch_start_ns) + absent_ns;
        if (member->target->kind == TARGET_CPU)
            sums->cpu_ns -= absent_ns;
        for (size_t input = 0; input < rows->inputs; input++)
            if (has_input(rows, member->target, input))
                sums->cells[input].part_ns -= absent_ns;
    }
    /* A rollup does not say when each member was there, so a row is taken to last as long as they did together. */
    for (size_t i = 0; i < rows->members.count; i++) {
        Row *row = rows->members.items[i].row;
        if (!row || row->absent_ns == 0)
            continue;
        __int128 present_ns = (__int128)row->members * frame->length_ns - row->absent_ns;
        row->sums->length_ns -= MAX(frame->length_ns - present_ns, 0);
        row->absent_ns = 0;
    }
}

static int charge_rows(Rows *rows, size_t count, Error *error)
{
    size_t row_bytes = sizeof(Row) + sums_size(rows) + rows->inputs * sizeof(ColumnPresence) + ROW_OVERHEAD_BYTES;
    return memory_charge_set(&rows->charge, count * row_bytes + rows->name_bytes + rows->members.count * sizeof(Member),
                             error);
}

/* Rows are charged before they are made, so that a query that waits for memory does not hold it already. */
static int reserve(void *context, size_t joining, Error *error)
{
    Rows *rows = context;
    if (joining == 0 || grouping_is_total(rows->grouping))
        return 0;
    /* Past MAX_BYTES rows_add() refuses the step, with better advice. */
    size_t max_rows = MAX_BYTES / (sizeof(Row) + sums_size(rows));
    return charge_rows(rows, MIN(rows->all.count + joining, max_rows), error);
}

Rows *rows_new(const SeriesSet *series, const Grouping *grouping, bool per_run)
{
    Rows *rows = xcalloc(1, sizeof(*rows));
    rows->series = series;
    rows->grouping = grouping;
    rows->inputs = series->inputs.count;
    rows->bindings = xcalloc(rows->inputs + 1, sizeof(InputBinding));
    rows->members = (Members){
        .grouping = grouping,
        .listener = {.reserve = reserve, .join = join, .leave = leave, .update = take_label, .context = rows}};
    rows->per_run = per_run;
    if (grouping_fills_steps(grouping))
        rows->idle = xcalloc(1, sums_size(rows));
    return rows;
}

void rows_free(Rows *rows)
{
    members_clear(&rows->members);
    ARRAY_FOREACH (row, rows->all)
        free_row(rows, *row);
    free(rows->all.items);
    map_done(&rows->by_name);
    layout_unref(rows->layout);
    layout_unref(rows->run_layout);
    free(rows->bindings);
    free(rows->idle);
    free(rows->finished.items);
    memory_charge_done(&rows->charge);
    free(rows);
}

/* Which use of --top would leave fewer than `count` rows. */
static const char *advice_on_top(const Selection *selection, size_t count)
{
    if (selection->top == 0)
        return "--top, ";
    return 2 * selection->top >= count ? "a smaller --top, " : "";
}

/* `count` is how many Sums there are. */
static int charge_memory(Rows *rows, size_t count, Error *error)
{
    size_t sums_bytes = count * (sizeof(Row) + sums_size(rows));
    if (sums_bytes > MAX_BYTES)
        return error_set(error, ERROR_LIMIT,
                         "one step would take over %d MiB; narrow it with %s--cgroup, -e or a shorter --step",
                         MAX_BYTES >> 20, advice_on_top(rows->grouping->selection, count));
    return charge_rows(rows, count, error);
}

int rows_add(Rows *rows, const Frame *frame, Error *error)
{
    if (frame->length_ns > INT64_MAX / 2 - rows->now.ns)
        return error_set(error, -EBADMSG, "the store is damaged: the session's intervals add up to centuries");
    follow_run(rows, frame);
    if (frame->layout != rows->layout)
        use_layout(rows, frame->layout);
    int r = 0;
    if (frame->roster != rows->members.roster)
        r = members_use_roster(&rows->members, frame->roster, error);
    if (r < 0)
        return r;

    size_t count = rows->all.count;
    if (count > 0 && grouping_by_span(rows->grouping)) {
        assert(count == 1);
        follow_span(rows, rows->all.items[0], frame);
        count = rows->all.items[0]->spans.count;
    }
    r = charge_memory(rows, count, error);
    if (r < 0)
        return r;

    add_samples(rows, frame);
    if (frame->present_ns)
        discount_absences(rows, frame);
    if (rows->idle && rows->has_processes)
        add_idle_time(rows, frame->length_ns);
    rows->now.ns += frame->length_ns;
    rows->now.frames++;
    return 0;
}

int query_row_compare(const QueryRow *a, const QueryRow *b)
{
    if (a->scope != b->scope)
        return a->scope < b->scope ? -1 : 1;
    if (a->number != b->number)
        return a->number < b->number ? -1 : 1;
    return strcmp(a->name, b->name) ?: (a->instance > b->instance) - (a->instance < b->instance);
}

static int compare_rows(const void *left, const void *right)
{
    const Row *a = *(Row *const *)left, *b = *(Row *const *)right;
    return query_row_compare(
        &(QueryRow){.scope = a->scope, .number = a->number, .instance = a->instance, .name = a->name},
        &(QueryRow){.scope = b->scope, .number = b->number, .instance = b->instance, .name = b->name});
}

static QueryRow describe_row(const Rows *rows, Row *row, const Sums *sums)
{
    bool left_out = grouping_is_total(rows->grouping) || sums->length_ns < rows->now.ns - rows->step_start_ns;
    int64_t length_ns = MAX(sums->length_ns, rows->idle ? rows->idle->length_ns : 0);
    return (QueryRow){
        .scope = row->scope,
        .number = row->number,
        .instance = row->instance,
        .name = sums->span ? sums->span : row->name,
        .label = row->label,
        .row = row,
        .sums = {.sums = sums,
                 .length_ns = length_ns / MAX(sums->runs.count, 1),
                 .incomplete = sums->intermittent && left_out,
                 .several_cgroups = row->several_cgroups},
    };
}

static void list_sums(Rows *rows, Row *row, const Sums *sums)
{
    if (sums->length_ns > 0)
        ARRAY_PUSH(rows->finished, describe_row(rows, row, sums));
}

/* A phase is averaged over all runs, also those that lacked it, so that the phases add up to the total. */
static void share_runs(const Rows *rows, Row *row)
{
    ARRAY_FOREACH (sums, row->spans) {
        (*sums)->runs = row->runs;
        for (size_t input = 0; input < rows->inputs; input++)
            (*sums)->cells[input].runs = row->presences[input].runs;
    }
}

const QueryRowList *rows_finish(Rows *rows)
{
    end_stretch(rows);
    if (rows->unsorted)
        qsort(rows->all.items, rows->all.count, sizeof(Row *), compare_rows);
    rows->unsorted = false;
    rows->finished.count = 0;
    ARRAY_FOREACH (row, rows->all) {
        if ((*row)->scope == SCOPE_PHASE)
            share_runs(rows, *row);
        if (rows->idle)
            fill_step(rows, (*row)->sums);
        if (!grouping_by_span(rows->grouping))
            list_sums(rows, *row, (*row)->sums);
        ARRAY_FOREACH (sums, (*row)->spans)
            list_sums(rows, *row, *sums);
    }
    return &rows->finished;
}

RowSums rows_idle_sums(Rows *rows)
{
    return (RowSums){.sums = rows->idle,
                     .length_ns = rows->idle ? rows->idle->length_ns / MAX(rows->idle->runs.count, 1) : 0};
}

void rows_clear(Rows *rows)
{
    if (rows->idle)
        memset(rows->idle, 0, sums_size(rows));
    size_t kept = 0;
    ARRAY_FOREACH (entry, rows->all) {
        Row *row = *entry;
        if (row->members == 0) {
            free_row(rows, row);
            continue;
        }
        if (grouping_by_span(rows->grouping))
            drop_spans(row);
        else
            memset(row->sums, 0, sums_size(rows));
        rows->all.items[kept++] = row;
    }
    rows->all.count = kept;
    rows->step_start_ns = rows->now.ns;
}

size_t rows_count_departed(const Rows *rows)
{
    return rows->departed;
}

bool rows_in_run(const Rows *rows)
{
    return rows->run != 0;
}

const QueryRowList *rows_list_departed(Rows *rows)
{
    assert(!rows->run && !grouping_by_span(rows->grouping));
    rows->finished.count = 0;
    ARRAY_FOREACH (row, rows->all) {
        if ((*row)->members > 0)
            continue;
        /* Its last member settled it when it left. */
        close_gauges(rows, *row);
        if (rows->idle)
            fill_step(rows, (*row)->sums);
        ARRAY_PUSH(rows->finished, describe_row(rows, *row, (*row)->sums));
    }
    assert(rows->finished.count == rows->departed);
    return &rows->finished;
}

void rows_discard(const QueryRow *row)
{
    row->row->discarded = true;
}

void rows_sweep(Rows *rows)
{
    size_t kept = 0;
    ARRAY_FOREACH (row, rows->all) {
        if ((*row)->discarded)
            free_row(rows, *row);
        else
            rows->all.items[kept++] = *row;
    }
    rows->all.count = kept;
}
