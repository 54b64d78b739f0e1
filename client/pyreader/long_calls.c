#include "client/pyreader/long_calls.h"

#include "lib/clock.h"

#define LOOKS_AT_A_TIME 16
#define LATE_NS NS_PER_MS
#define MIN_RUN_NS (250 * NS_PER_US)

static CallVerdict *verdict_of(const Undecided *sample)
{
    return &sample->thread->verdicts[sample->call % REMEMBERED_CALLS];
}

/* A loop around one short call is in the same position most of the time, so it takes many looks to see it move. They
 * are of no use to a reader that has the thread's CPU. */
static bool stays_in_position(const Undecided *sample)
{
    PythonRuntime *runtime = &sample->process->runtime;
    remote_refresh(&runtime->memory);
    uint64_t frame = runtime_top_frame(runtime, &sample->thread->state);
    for (unsigned i = 0; i < (sample->probed ? LOOKS_AT_A_TIME : 1); i++) {
        if (frames_position(runtime, frame) != sample->thread->position)
            return false;
        remote_refresh(&runtime->memory);
    }
    return true;
}

/* A look that comes late, as on a busy machine, may find even a long call over. */
static void drop_those_that_moved(UndecidedSamples *samples, SampleBatch *batch)
{
    size_t kept = 0;
    ARRAY_FOREACH (sample, *samples) {
        BatchRow *row = &batch->rows.items[sample->row];
        CallVerdict *verdict = verdict_of(sample);
        if (stays_in_position(sample))
            samples->items[kept++] = *sample;
        else if (clock_ns(CLOCK_MONOTONIC) - sample->taken_ns < LATE_NS)
            *verdict = (CallVerdict){sample->call, /* is_long */ false};
        else if (verdict->call == sample->call && verdict->is_long)
            row->category = 'n';
    }
    samples->count = kept;
}

static void do_nothing(void *context)
{
    (void)context;
}

/* On a busy machine it may have stayed only because it had no CPU. Then the samples before must tell. */
static bool is_long(const Undecided *sample, CpuProbe *probe)
{
    CallVerdict *verdict = verdict_of(sample);
    bool known = verdict->call == sample->call;
    if (known && verdict->is_long)
        return true;
    ThreadTotals totals = {0};
    probe_run(probe, sample->cpu, do_nothing, NULL); /* This brings its run time up to date. */
    thread_totals(sample->thread->totals_fd, &totals);
    /* It may have got its CPU only after the last look. */
    if (totals.run_ns - sample->thread->totals.run_ns < MIN_RUN_NS || !stays_in_position(sample))
        return !known && sample->repeated;
    *verdict = (CallVerdict){sample->call, /* is_long */ true};
    return true;
}

void long_calls_decide(UndecidedSamples *samples, CpuProbe *probe, SampleBatch *batch)
{
    static const int64_t pauses_us[] = {0, 50, 100, 250};
    for (size_t i = 0; i < LENGTH_OF(pauses_us) && samples->count > 0; i++) {
        struct timespec pause = timespec_from_ns(pauses_us[i] * NS_PER_US);
        if (pauses_us[i] > 0)
            nanosleep(&pause, NULL);
        drop_those_that_moved(samples, batch);
    }
    ARRAY_FOREACH (sample, *samples)
        if (is_long(sample, probe))
            batch->rows.items[sample->row].category = 'n';
    samples->count = 0;
}
