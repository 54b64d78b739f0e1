#include "profile/profiler.h"

#include <inttypes.h>
#include <malloc.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "events/planner.h"
#include "events/resolve.h"
#include "host/sysroot.h"
#include "lib/log.h"
#include "lib/text.h"
#include "lib/thread.h"
#include "profile/symbolizer.h"
#include "profile/tracker.h"
#include "proto/profile_terms.h"

#define DRAIN_PERIOD_MS 100
#define FLUSH_PERIOD_NS NS_PER_S
/* Raw samples queue up to this size while the symbolizer reads a large binary. Further ones are dropped. */
#define MAX_WAITING_BYTES (128 << 20)
#define SHORT_SLEEP_NS NS_PER_MS

typedef struct {
    StoredProfileSource stored; /* Its name is NULL if the profile has no such source. */
    char *name;
    Symbolizer *symbolizer;
    uint64_t dropped;    /* Only the drain thread uses it. */
    uint64_t lost;       /* Under the profiler's lock. */
    uint64_t lost_added; /* What the symbolizer has been told. */
} SampleSource;

struct Profiler {
    ProfileSpec spec; /* Borrows its event. */
    SampleEvents *sample_events;
    ARRAY(Plan *) plans;
    SampleSource sources[PROFILE_MAX_SOURCES];
    TrackerSetup setup;
    Tracker *tracker;
    SymbolizerSetup naming;
    Strings notes; /* The symbolizers'. */
    pthread_t drain_thread, symbolize_thread;
    bool has_drain_thread, has_symbolize_thread;
    int stop_fd;

    /* Only the drain thread uses these. */
    RawSamples fresh;
    uint64_t dropped_states, stackless_sleeps;
    atomic_size_t waiting_bytes;

    pthread_mutex_t lock; /* Guards the rest. */
    pthread_cond_t changed;
    RawSamples waiting;
    bool drained; /* The drain thread has finished. */
};

/* Declares `source`, for each that is being sampled. */
#define SOURCES_FOREACH(source, profiler)                                                                              \
    for (SampleSource *source = (profiler)->sources; source < (profiler)->sources + PROFILE_MAX_SOURCES; source++)     \
        if (source->symbolizer)

static SampleEventKind kind_of(const Profiler *profiler, const SampleSource *source)
{
    return SAMPLE_EVENT_SAMPLES + (source - profiler->sources);
}

/* Threads can sleep far more often than stacks can be unwound. Sleeps then give way to samples, the short ones first.
 */
static void thin_sleep(Profiler *profiler, RawSample *sleep)
{
    if (profiler->waiting_bytes > MAX_WAITING_BYTES / (sleep->row.weight < SHORT_SLEEP_NS ? 4 : 2))
        raw_sample_drop_stack(sleep);
    profiler->stackless_sleeps += !sleep->address_space;
}

static void take_raw_sample(void *context, RawSample *raw_sample)
{
    Profiler *profiler = context;
    if (raw_sample->source == SLEEP_SOURCE)
        thin_sleep(profiler, raw_sample);
    if (profiler->waiting_bytes < MAX_WAITING_BYTES) {
        profiler->waiting_bytes += raw_sample_size(raw_sample);
        ARRAY_PUSH(profiler->fresh, raw_sample);
        return;
    }
    if (row_is_state(&raw_sample->row))
        profiler->dropped_states++;
    else
        profiler->sources[raw_sample->source].dropped++;
    raw_sample_free(raw_sample);
}

static void pass_on(Profiler *profiler, bool last)
{
    LOCK_SCOPE(&profiler->lock);
    SOURCES_FOREACH (source, profiler) {
        SampleEventKind kind = kind_of(profiler, source);
        /* A sleep whose record is lost lacks only its stack. */
        source->lost =
            source->dropped + (kind == SAMPLE_EVENT_SLEEPS ? 0 : sample_events_lost(profiler->sample_events, kind));
    }
    ARRAY_FOREACH (raw_sample, profiler->fresh)
        ARRAY_PUSH(profiler->waiting, *raw_sample);
    if (profiler->fresh.count > 0 || last)
        pthread_cond_signal(&profiler->changed);
    profiler->fresh.count = 0;
    profiler->drained = last;
}

static void *drain(void *argument)
{
    Profiler *profiler = argument;
    struct pollfd watched[] = {{.fd = profiler->stop_fd, .events = POLLIN},
                               {.fd = sample_events_fd(profiler->sample_events), .events = POLLIN}};
    while (poll(watched, LENGTH_OF(watched), DRAIN_PERIOD_MS) < 0 || !watched[0].revents) {
        tracker_drain(profiler->tracker);
        pass_on(profiler, /* last */ false);
    }
    int64_t end_ns = clock_ns(CLOCK_MONOTONIC);
    sample_events_stop(profiler->sample_events);
    tracker_drain(profiler->tracker);
    tracker_finish(profiler->tracker, end_ns);
    pass_on(profiler, /* last */ true);
    return NULL;
}

/* Waits for raw samples, or until the deadline. Returns false once no more will come. */
static bool take_waiting(Profiler *profiler, RawSamples *raw_samples, int64_t length_ns)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    struct timespec deadline = timespec_from_ns(now.tv_sec * NS_PER_S + now.tv_nsec + length_ns);
    LOCK_SCOPE(&profiler->lock);
    if (profiler->waiting.count == 0 && !profiler->drained)
        pthread_cond_clockwait(&profiler->changed, &profiler->lock, CLOCK_MONOTONIC, &deadline);
    *raw_samples = EXCHANGE(profiler->waiting, (RawSamples){0});
    SOURCES_FOREACH (source, profiler) {
        symbolizer_add_lost(source->symbolizer, source->lost - source->lost_added);
        source->lost_added = source->lost;
    }
    return !profiler->drained;
}

static void *symbolize(void *argument)
{
    Profiler *profiler = argument;
    int64_t flushed_ns = clock_ns(CLOCK_MONOTONIC);
    for (bool more = true; more;) {
        RawSamples raw_samples;
        more = take_waiting(profiler, &raw_samples, FLUSH_PERIOD_NS);
        ARRAY_FOREACH (raw_sample, raw_samples) {
            symbolizer_add(profiler->sources[(*raw_sample)->source].symbolizer, *raw_sample);
            profiler->waiting_bytes -= raw_sample_size(*raw_sample);
            raw_sample_free(*raw_sample);
        }
        free(raw_samples.items);
        if (more && clock_ns(CLOCK_MONOTONIC) - flushed_ns >= FLUSH_PERIOD_NS) {
            SOURCES_FOREACH (source, profiler)
                symbolizer_flush(source->symbolizer);
            flushed_ns = clock_ns(CLOCK_MONOTONIC);
        }
    }
    SOURCES_FOREACH (source, profiler)
        symbolizer_finish(source->symbolizer);
    return NULL;
}

static bool samples_machine(const CollectSpec *targets)
{
    return spec_has_cpus(targets) || spec_has_cgroups(targets);
}

static int plan_event(const ProfilerRequest *request, const char *event, Strings *notes, Plan **ret, Error *error)
{
    PlannerOptions options = {.tasks_only = !samples_machine(request->targets), .privileged = request->privileged};
    SCOPED(planner_free) Planner *planner = planner_new(request->catalog, request->host, options);
    SCOPED(strings_done) Strings files = {0};
    SCOPED(plan_free) Plan *plan = NULL;
    int r = planner_add_list(planner, event, &files, error);
    if (r >= 0)
        r = planner_finish(planner, &plan, notes, error);
    if (r < 0)
        return r;
    if (plan->events.count != 1 || files.count > 0)
        return error_set(error, ERROR_USAGE, "a profile samples perf events, and '%.200s' is not one perf event",
                         event);
    if (plan->events.items[0].unsupported)
        return error_set(error, ERROR_UNMEASURABLE, "cannot sample '%s': %s", plan->events.items[0].name,
                         plan->events.items[0].unsupported);
    *ret = STEAL(plan);
    return 0;
}

static void forget_plans(Profiler *profiler)
{
    ARRAY_FOREACH (plan, profiler->plans)
        plan_free(*plan);
    profiler->plans.count = 0;
}

/* Each event is sampled by itself, whatever braces the list has. */
static int plan_events(Profiler *profiler, const ProfilerRequest *request, const char *list, Strings *notes,
                       Error *error)
{
    SCOPED(event_specs_done) EventSpecs specs = {0};
    SCOPED(strings_done) Strings events = {0};
    int r = event_list_expand(request->catalog, list, &specs, error);
    if (r < 0)
        return r;
    ARRAY_FOREACH (spec, specs)
        strings_add_unique(&events, "%s", spec->text);
    if (events.count == 0 || events.count > PROFILE_MAX_EVENTS)
        return error_set(error, ERROR_USAGE, "a profile samples 1 to %d events, and '%.200s' names %zu",
                         PROFILE_MAX_EVENTS, list, events.count);
    forget_plans(profiler);
    ARRAY_FOREACH (event, events) {
        Plan *plan = NULL;
        r = plan_event(request, *event, notes, &plan, error);
        if (r < 0)
            return r;
        ARRAY_PUSH(profiler->plans, plan);
    }
    return 0;
}

static bool is_user_only(const Plan *plan)
{
    return plan->groups.items[0].members.items[0].attr.exclude_kernel;
}

static SampleEventThreads list_threads(const ProfilerRequest *request)
{
    uid_t owner = request->targets->owner;
    SampleEventThreads all = {0};
    /* Before a command's first run, pmud's own pid is passed, to test whether sampling works. */
    if (request->command)
        ARRAY_PUSH(all,
                   (SampleEventThread){request->command, request->command, request->command == getpid() ? 0 : owner});
    ARRAY_FOREACH (pid, *request->processes) {
        SCOPED(pids_done) Pids threads = task_list_threads(*pid);
        ARRAY_FOREACH (tid, threads)
            ARRAY_PUSH(all, (SampleEventThread){*pid, *tid, owner});
    }
    return all;
}

static int open_sample_events(Profiler *profiler, const ProfilerRequest *request, const char *event, Strings *notes,
                              Error *error)
{
    const CollectSpec *targets = request->targets;
    const Topology *topology = &request->host->topology;
    /* A cgroup is picked out of the whole machine's samples, which follows those that come and go at no cost. */
    bool anywhere = !spec_has_cpus(targets) || spec_has_cgroups(targets) || targets->pids.count > 0;

    SCOPED(strings_done) Strings said = {0};
    int r = plan_events(profiler, request, event, &said, error);
    if (r < 0)
        return r;
    /* Only a command's own usage tells what share of the time was in user mode. For others, a clock's samples do. */
    const Plan *first = profiler->plans.items[0];
    if (!request->spec->event && !targets->command && is_user_only(first) && !plan_event_is_clock(first, 0))
        return error_set(error, ERROR_UNMEASURABLE, "'%s' would leave out an unknown share of the time", event);
    SampleEventThreads threads = list_threads(request);
    SampleEventRequest sample_events = {.spec = request->spec,
                                        .targets = targets,
                                        .plans = profiler->plans.items,
                                        .plan_count = profiler->plans.count,
                                        .topology = topology,
                                        .sampled = anywhere ? &topology->possible : &profiler->setup.cpus,
                                        .threads = samples_machine(targets) ? NULL : &threads,
                                        .on_exec = !samples_machine(targets) && request->command};
    r = sample_events_open(&sample_events, &said, &profiler->sample_events, error);
    free(threads.items);
    if (r < 0)
        return r;
    ARRAY_FOREACH (note, said)
        strings_add_unique(notes, "%s", *note);
    return 0;
}

static TrackerSetup setup_for(Profiler *profiler, const ProfilerRequest *request)
{
    const Topology *topology = &request->host->topology;
    TrackerSetup setup = {.spec = request->spec,
                          .targets = request->targets,
                          .everything = !samples_machine(request->targets),
                          .emit = take_raw_sample,
                          .context = profiler};
    ARRAY_FOREACH (pid, *request->processes)
        ARRAY_PUSH(setup.processes, *pid);
    if (request->targets->system) {
        setup.cpus = topology->possible;
        cpuset_subtract(&setup.cpus, &topology->isolated);
    }
    cpuset_unite(&setup.cpus, &request->targets->cpus);
    return setup;
}

/* The kernel lowers its limit by itself, on slow or virtual machines to below the default frequency. */
static ProfileSpec within_kernels_rate(ProfileSpec spec, Strings *notes)
{
    long long max_hz = sysroot_read_number(INT32_MAX, SAMPLE_RATE_LIMIT);
    if (max_hz < 1 || spec.frequency_hz <= max_hz)
        return spec;
    strings_add_unique(notes, "it samples at %lld Hz, not %d, since that is kernel.perf_event_max_sample_rate now",
                       max_hz, spec.frequency_hz);
    spec.frequency_hz = max_hz;
    return spec;
}

static void name_sources(Profiler *profiler)
{
    const ProfileSpec *spec = &profiler->spec;
    for (size_t i = 0; i < profiler->plans.count; i++) {
        const Event *event = &profiler->plans.items[i]->events.items[0];
        SampleSource *source = &profiler->sources[i];
        /* The planner adds no :u to a clock, which counts kernel time regardless. Its samples do leave the kernel out,
         * so add it here. */
        bool lacks_modifier = is_user_only(profiler->plans.items[i]) && !strpbrk(event->name, ":/");
        source->name = xasprintf("%s%s", event->name, lacks_modifier ? ":u" : "");
        source->stored = (StoredProfileSource){source->name, event->unit, spec->frequency_hz};
        log_debug("the profile samples %s at %d Hz, and follows stacks by %s", source->name, spec->frequency_hz,
                  spec->stack_bytes > 0 ? "DWARF" : "frame pointer");
    }
    if (sample_events_ring_bytes(profiler->sample_events, SAMPLE_EVENT_SLEEPS) > 0)
        profiler->sources[SLEEP_SOURCE].stored = (StoredProfileSource){.name = SOURCE_SLEEP, .unit = "ns"};
}

int profiler_open(const ProfilerRequest *asked, Strings *notes, Profiler **ret, Error *error)
{
    Profiler *profiler = xcalloc(1, sizeof(*profiler));
    profiler->spec = within_kernels_rate(*asked->spec, notes);
    ProfilerRequest lowered = *asked, *request = &lowered;
    lowered.spec = &profiler->spec;
    pthread_mutex_init(&profiler->lock, NULL);
    pthread_cond_init(&profiler->changed, NULL);
    profiler->setup = setup_for(profiler, request);
    profiler->stop_fd = eventfd(0, EFD_CLOEXEC);
    const char *event = request->spec->event;
    int r;
    if (profiler->stop_fd < 0)
        r = error_set(error, -EMFILE, "cannot take a profile: pmud has no descriptor left");
    else
        r = open_sample_events(profiler, request, event ?: "cycles", notes, error);
    if (r == ERROR_UNMEASURABLE && !event) {
        log_debug("the profile falls back to cpu-clock: %s", error->message);
        r = open_sample_events(profiler, request, "cpu-clock", notes, error);
    }
    if (r < 0) {
        profiler_close(profiler, notes);
        return r;
    }
    name_sources(profiler);
    *ret = profiler;
    return 0;
}

ProfilerFacts profiler_facts(const Profiler *profiler)
{
    return (ProfilerFacts){profiler->sources[0].name, is_user_only(profiler->plans.items[0]),
                           sample_events_ring_bytes(profiler->sample_events, SAMPLE_EVENT_SAMPLES)};
}

void profiler_start(Profiler *profiler, Store *store, int64_t session, bool standing)
{
    /* Start the events before the tracker reads /proc, so that no mapping falls between the two. */
    int r = sample_events_start(profiler->sample_events);
    if (r < 0)
        strings_add_unique(&profiler->notes, "samples are missing, since the kernel would not start an event: %s",
                           strerror(-r));
    profiler->tracker = tracker_new(&profiler->setup, profiler->sample_events);
    profiler->naming = (SymbolizerSetup){symbols_new(&profiler->notes), store, session, standing, &profiler->notes};
    for (SampleSource *source = profiler->sources; source < profiler->sources + PROFILE_MAX_SOURCES; source++)
        if (source->stored.name)
            source->symbolizer = symbolizer_new(&source->stored, &profiler->naming);
    r = thread_start(&profiler->drain_thread, "profile-drain", drain, profiler);
    if (r < 0)
        return;
    profiler->has_drain_thread = true;
    r = thread_start(&profiler->symbolize_thread, "profile-names", symbolize, profiler);
    profiler->has_symbolize_thread = r == 0;
}

void profiler_stop(Profiler *profiler)
{
    if (profiler)
        eventfd_write(profiler->stop_fd, 1);
}

static void report(Profiler *profiler, Strings *notes)
{
    ARRAY_FOREACH (note, profiler->notes)
        strings_add_unique(notes, "%s", *note);
    uint64_t lost = 0, throttles = 0;
    SOURCES_FOREACH (source, profiler) {
        lost += symbolizer_lost(source->symbolizer);
        throttles += sample_events_throttles(profiler->sample_events, kind_of(profiler, source));
    }
    if (lost > 0)
        strings_add_unique(notes, "%" PRIu64 " samples were lost", lost);
    if (profiler->stackless_sleeps > 0)
        strings_add_unique(notes, "threads slept too often to follow, so %" PRIu64 " sleeps have no stack",
                           profiler->stackless_sleeps);
    if (throttles > 0)
        strings_add_unique(notes,
                           "samples are missing, since the kernel throttled sampling for %" PRIu64
                           " of its timer ticks; "
                           "lower the frequency, or see kernel.perf_event_max_sample_rate",
                           throttles);
    if (tracker_met_hotplug(profiler->tracker))
        strings_add_unique(notes, "samples are missing for a while after a CPU came online");
    if (sample_events_lost(profiler->sample_events, SAMPLE_EVENT_TASKS) > 0)
        strings_add_unique(notes, "some processes came and went too fast to follow, so their frames may lack names");
    if (profiler->dropped_states || sample_events_lost(profiler->sample_events, SAMPLE_EVENT_SWITCHES) ||
        sample_events_lost(profiler->sample_events, SAMPLE_EVENT_WAKEUPS) ||
        sample_events_throttles(profiler->sample_events, SAMPLE_EVENT_WAKEUPS))
        strings_add_unique(notes, "threads switched too fast to follow, so their states have gaps");
}

void profiler_close(Profiler *profiler, Strings *notes)
{
    if (!profiler)
        return;
    profiler_stop(profiler);
    if (profiler->has_drain_thread)
        pthread_join(profiler->drain_thread, NULL);
    if (profiler->has_symbolize_thread)
        pthread_join(profiler->symbolize_thread, NULL);
    else if (profiler->has_drain_thread)
        symbolize(profiler);
    if (profiler->has_drain_thread)
        report(profiler, notes);
    else if (profiler->tracker)
        strings_add_unique(notes, "there is no profile, since pmud could not start a thread for it");
    for (SampleSource *source = profiler->sources; source < profiler->sources + PROFILE_MAX_SOURCES; source++) {
        symbolizer_free(source->symbolizer);
        free(source->name);
    }
    symbols_free(profiler->naming.symbols);
    tracker_free(profiler->tracker);
    sample_events_free(profiler->sample_events);
    forget_plans(profiler);
    free(profiler->plans.items);
    pids_done(&profiler->setup.processes);
    strings_done(&profiler->notes);
    close_scoped(&profiler->stop_fd);
    free(profiler->fresh.items);
    free(profiler);
    malloc_trim(0);
}
