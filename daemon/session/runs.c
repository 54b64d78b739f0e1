#include "session/runs.h"

#include "lib/log.h"
#include "lib/text.h"
#include "session/passes.h"

#define MAX_TRIES 3
#define MAX_SIDE_PHASES 64
/* An exact run's frames are held back until it ends. Past this many they are stored at once, and the run is kept even
 * if it was scaled. */
#define MAX_HELD_FRAMES 100000

typedef struct {
    Plan *plan;           /* NULL for the session's whole plan. */
    Collector *collector; /* NULL until its first run. */
    Layout *side_layout;  /* Shared by its side phases, so that queries see them as one run. */
    uint32_t side_targets;
    unsigned repeats_done, tries;
} CommandPass;

typedef struct {
    char *label;
    pid_t pid;
    Collector *collector;
} SidePhase;

struct CommandRuns {
    const CollectSpec *spec;
    const Host *host;
    const Choice *choice;
    Collector *whole;
    Strings *notes;
    unsigned repeats;
    bool exact;
    pid_t first_pid;

    ARRAY(CommandPass) passes;
    CommandPass *present; /* NULL between runs. */
    ARRAY(SidePhase *) side_phases;
    bool holding, scaled;
    int64_t shared_ns;

    ARRAY(Frame *) frames;
    size_t frames_taken;
    ARRAY(Layout *) known_layouts;
};

CommandRuns *command_runs_new(const CommandRequest *request, const CollectSpec *spec, const Host *host,
                              const Choice *choice, Collector *collector, Strings *notes)
{
    CommandRuns *runs = xcalloc(1, sizeof(*runs));
    *runs = (CommandRuns){.spec = spec,
                          .host = host,
                          .choice = choice,
                          .whole = collector,
                          .notes = notes,
                          .repeats = request->repeats,
                          .exact = request->exact};
    Plans plans = request->exact ? plan_passes(choice->plan) : (Plans){0};
    ARRAY_FOREACH (plan, plans)
        ARRAY_PUSH(runs->passes, (CommandPass){.plan = *plan});
    if (plans.count > 0)
        log_debug("the events do not fit the counters at once, so each repeat takes %zu passes", plans.count);
    free(plans.items);
    if (runs->passes.count == 0)
        ARRAY_PUSH(runs->passes, (CommandPass){.collector = collector});
    return runs;
}

bool command_runs_are_several(const CommandRuns *runs)
{
    return runs->repeats > 1 || runs->passes.count > 1;
}

static const Plan *plan_of(const CommandRuns *runs, const CommandPass *pass)
{
    return pass->plan ?: runs->choice->plan;
}

static void command_pass_done(const CommandRuns *runs, CommandPass *pass)
{
    if (pass->collector != runs->whole)
        collector_free(pass->collector);
    plan_free(pass->plan);
    layout_unref(pass->side_layout);
}

static void side_phase_free(SidePhase *phase)
{
    collector_free(phase->collector);
    free(phase->label);
    free(phase);
}

static void discard_frames(CommandRuns *runs)
{
    while (runs->frames.count > runs->frames_taken)
        frame_unref(runs->frames.items[--runs->frames.count]);
}

void command_runs_free(CommandRuns *runs)
{
    if (!runs)
        return;
    ARRAY_FOREACH (phase, runs->side_phases)
        side_phase_free(*phase);
    ARRAY_FOREACH (pass, runs->passes)
        command_pass_done(runs, pass);
    ARRAY_FOREACH (layout, runs->known_layouts)
        layout_unref(*layout);
    discard_frames(runs);
    free(runs->side_phases.items);
    free(runs->passes.items);
    free(runs->known_layouts.items);
    free(runs->frames.items);
    free(runs);
}

static MetricList copy_metrics(const MetricList *metrics)
{
    MetricList copies = {0};
    ARRAY_FOREACH (metric, *metrics) {
        Metric *copy = ARRAY_PUSH(copies, (Metric){
                                              .name = xstrdup(metric->name),
                                              .description = xstrdup(metric->description),
                                              .unit = xstrdup(metric->unit),
                                              .expression = xstrdup(metric->expression),
                                              .unsupported = xstrdup(metric->unsupported),
                                              .scope = metric->scope,
                                              .hidden = metric->hidden,
                                          });
        ARRAY_FOREACH (set, metric->sets)
            strings_add(&copy->sets, *set);
    }
    return copies;
}

/* A collector with the same columns and metrics as the session's own. */
static int new_collector(const CommandRuns *runs, const CollectSpec *spec, const Plan *plan, Collector **ret,
                         Error *error)
{
    const Layout *model = collector_layout(runs->whole);
    Choice choice = {.plan = (Plan *)plan, .metrics = copy_metrics(&model->metrics), .files = runs->choice->files};
    int r = collector_new(spec, runs->host, &choice, model->interval_ns, runs->notes, ret, error);
    metrics_done(&choice.metrics);
    if (r == 0)
        collector_layout(*ret)->machine = json_deep_copy(model->machine);
    return r;
}

/* Passes alternate, so that a slow drift of the machine affects all of them alike. */
static CommandPass *next_pass(const CommandRuns *runs)
{
    CommandPass *next = NULL;
    ARRAY_FOREACH (pass, runs->passes)
        if (pass->repeats_done < (next ? next->repeats_done : runs->repeats))
            next = pass;
    return next;
}

int command_runs_begin(CommandRuns *runs, pid_t pid, Collector **ret, Error *error)
{
    CommandPass *pass = next_pass(runs);
    if (runs->present || !pass)
        return error_set(error, ERROR_USAGE, pass ? "the last run has not ended" : "no run is left");
    runs->first_pid = runs->first_pid ?: pid;
    int r = 0;
    if (!pass->collector)
        r = new_collector(runs, runs->spec, pass->plan, &pass->collector, error);
    if (r == 0)
        r = collector_begin_command(pass->collector, pid, runs->first_pid, error);
    if (r < 0)
        return r;
    runs->present = pass;
    runs->holding = runs->exact;
    runs->scaled = false;
    runs->shared_ns = -1;
    *ret = pass->collector;
    return 0;
}

static void examine(CommandRuns *runs, const Frame *frame)
{
    ARRAY_FOREACH (sample, frame->samples) {
        if (sample->column >= frame->layout->columns.count)
            continue;
        const Column *column = &frame->layout->columns.items[sample->column];
        bool on_a_counter = column->kind == COLUMN_CORE || column->kind == COLUMN_UNCORE;
        runs->scaled |= on_a_counter && sample->coverage < COVERAGE_FULL;
        if (!frame->layout->overlapping && text_after(column->name, SHARED_EVENT) && !column->hidden)
            runs->shared_ns = MAX(runs->shared_ns, 0) + sample->value;
    }
}

void command_runs_add_frame(CommandRuns *runs, Frame *frame)
{
    assert(runs->present);
    frame->repeat = runs->present->repeats_done + 1;
    examine(runs, frame);
    ARRAY_PUSH(runs->frames, frame);
    runs->holding &= runs->frames.count < MAX_HELD_FRAMES;
}

Frame *command_runs_take_frame(CommandRuns *runs, bool *ret_new_layout)
{
    if (runs->frames_taken == runs->frames.count)
        runs->frames_taken = runs->frames.count = 0;
    if (runs->holding || runs->frames.count == 0)
        return NULL;
    Frame *frame = runs->frames.items[runs->frames_taken++];
    *ret_new_layout = true;
    ARRAY_FOREACH (layout, runs->known_layouts)
        *ret_new_layout &= *layout != frame->layout;
    if (*ret_new_layout)
        ARRAY_PUSH(runs->known_layouts, layout_ref(frame->layout));
    return frame;
}

/* Call it when a pass was multiplexed, since another program holds counters. It splits the pass in two if it can.
 * Returns whether to run again. */
static bool prepare_retry(CommandRuns *runs, CommandPass *pass)
{
    Plan *first, *second;
    if (plan_halve(plan_of(runs, pass), &first, &second)) {
        CommandPass half = {.plan = first, .repeats_done = pass->repeats_done};
        command_pass_done(runs, pass);
        *pass = half;
        half.plan = second;
        ARRAY_PUSH(runs->passes, half);
        return true;
    }
    pass->tries++;
    if (pass->tries < MAX_TRIES)
        return true;
    strings_add_unique(runs->notes, "some counts stay scaled even when counted alone, since others hold the counters; "
                                    "see 'pmuctl doctor'");
    return false;
}

RunOutcome command_runs_end(CommandRuns *runs)
{
    assert(runs->present);
    while (runs->side_phases.count > 0)
        command_runs_end_side_phase(runs, runs->side_phases.items[0]->label);

    CommandPass *pass = STEAL(runs->present);
    RunOutcome outcome = {.pass = pass - runs->passes.items + 1, .shared_ns = runs->shared_ns};
    bool runs_again = false;
    if (runs->holding && runs->scaled)
        runs_again = prepare_retry(runs, pass);
    runs->holding = false;
    outcome.kept = !runs_again;
    if (runs_again)
        log_debug("pass %u was multiplexed, so its run is discarded; there are now %zu passes", outcome.pass,
                  runs->passes.count);
    if (outcome.kept)
        pass->repeats_done++;
    else
        discard_frames(runs);
    ARRAY_FOREACH (each, runs->passes)
        outcome.runs_left += runs->repeats - each->repeats_done;
    return outcome;
}

int command_runs_begin_side_phase(CommandRuns *runs, const char *label, pid_t pid, Error *error)
{
    if (!runs->present)
        return error_set(error, ERROR_USAGE, "no run is under way");
    command_runs_end_side_phase(runs, label);
    if (runs->side_phases.count >= MAX_SIDE_PHASES)
        return error_set(error, ERROR_LIMIT, "at most %d phases may be narrowed to a process at once", MAX_SIDE_PHASES);

    SidePhase *phase = xcalloc(1, sizeof(*phase));
    *phase = (SidePhase){.label = xstrdup(label), .pid = pid};
    CollectSpec spec = {.owner = runs->spec->owner, .pids = {.items = &phase->pid, .count = 1}};
    int r = new_collector(runs, &spec, plan_of(runs, runs->present), &phase->collector, error);
    if (r < 0)
        side_phase_free(phase);
    else
        ARRAY_PUSH(runs->side_phases, phase);
    return r;
}

/* Each side phase's collector has its own layout, in which its one target has id 0. This moves the frame to the pass's
 * shared layout, with a new id. */
static void move_to_side_layout(CommandPass *pass, Frame *frame)
{
    if (!pass->side_layout) {
        pass->side_layout = layout_ref(frame->layout);
        pass->side_layout->overlapping = true;
    }
    layout_unref(EXCHANGE(frame->layout, layout_ref(pass->side_layout)));
    SCOPED(target_unref) Target *target = target_copy(frame->roster->targets[0]);
    target->id = pass->side_targets++;
    roster_unref(EXCHANGE(frame->roster, roster_new(&target, 1)));
    ARRAY_FOREACH (sample, frame->samples)
        sample->target = target->id;
}

void command_runs_end_side_phase(CommandRuns *runs, const char *label)
{
    ARRAY_FOREACH (entry, runs->side_phases) {
        if (!text_equal((*entry)->label, label))
            continue;
        SidePhase *phase = EXCHANGE(*entry, runs->side_phases.items[--runs->side_phases.count]);
        SCOPED(frame_unref) Frame *frame = collector_read_last(phase->collector);
        if (frame->roster->count == 1) {
            frame->phase = xstrdup(phase->label);
            move_to_side_layout(runs->present, frame);
            command_runs_add_frame(runs, STEAL(frame));
        }
        side_phase_free(phase);
        return;
    }
}
