#include "profile/sample_events.h"

#include <sys/epoll.h>

#include "collect/descriptors.h"
#include "events/tracepoints.h"
#include "host/perf_calls.h"
#include "host/process.h"
#include "host/sysroot.h"
#include "lib/file.h"
#include "lib/log.h"
#include "profile/sample_events_state.h"

#define MIN_RING_BYTES (64 << 10)
#define MAX_RING_BYTES (4 << 20)
/* Below this, a ring would hold too few stacks of the default size. */
#define MIN_ROOMY_RING_BYTES (2 << 20)
/* For the rings of samples together. */
#define MAX_ALL_RINGS_BYTES (128 << 20)

/* What read() gives. Kernels before Linux 6.0 lack the last. */
typedef struct {
    uint64_t count, enabled_ns, lost;
} SampleEventReading;

static void prepare(SampleEvents *sample_events, SampleEventKind kind, const SampleEventRequest *request,
                    size_t wanted_bytes, struct perf_event_attr attr)
{
    SampleEvent *sample_event = &sample_events->by_kind[kind];
    sample_event->ring_size = MIN_RING_BYTES;
    while (sample_event->ring_size <
           MAX(MIN(wanted_bytes, sample_events->max_ring_bytes), 2 * (size_t)attr.sample_stack_user))
        sample_event->ring_size *= 2;
    attr.wakeup_watermark = kind == SAMPLE_EVENT_TASKS ? 1 : sample_event->ring_size / 4;
    attr.size = sizeof(attr);
    attr.sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
    attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_LOST;
    attr.disabled = attr.sample_id_all = attr.use_clockid = attr.watermark = 1;
    attr.clockid = CLOCK_MONOTONIC;
    attr.inherit = request->threads != NULL;
    attr.enable_on_exec = request->on_exec;
    /* Each type of core has an event of its own, and all their records must look alike. */
    if (sample_event->settled) {
        attr.read_format = sample_event->attr.read_format;
        attr.sample_type = sample_event->attr.sample_type;
    }
    sample_event->attr = attr;
}

/* Removes the newest feature that an older kernel may refuse. Returns false if none is left to remove. */
static bool drop_newest_feature(struct perf_event_attr *attr)
{
    if (attr->read_format & PERF_FORMAT_LOST) {
        attr->read_format = PERF_FORMAT_TOTAL_TIME_ENABLED;
        return true;
    }
    bool had_cgroups = attr->cgroup || (attr->sample_type & PERF_SAMPLE_CGROUP);
    attr->cgroup = 0;
    attr->sample_type &= ~(uint64_t)PERF_SAMPLE_CGROUP;
    return had_cgroups;
}

static int open_event(SampleEvent *sample_event, pid_t tid, int cpu)
{
    for (;;) {
        int fd = perf_call_open(&sample_event->attr, tid, cpu, /* leader */ -1, 0);
        if (fd >= 0) {
            sample_event->settled = true;
            return fd;
        }
        if (errno != EINVAL || sample_event->settled)
            return -errno;
        bool changed = drop_newest_feature(&sample_event->attr);
        if (!changed)
            return -EINVAL;
    }
}

static int open_for_thread(SampleEvent *sample_event, const SampleEventThread *thread, int cpu)
{
    SCOPED(close) int hold = thread_hold(thread->pid, thread->tid, thread->owner);
    if (hold < 0)
        return hold;
    int fd = open_event(sample_event, thread->tid, cpu);
    if (thread_is_held(hold, thread->owner))
        return fd;
    if (fd >= 0)
        perf_call_close(fd);
    return -ESRCH;
}

static void close_ring(SampleEventRing *source)
{
    ring_unmap(&source->ring);
    ARRAY_FOREACH (fd, source->fds)
        perf_call_close(*fd);
    free(source->fds.items);
}

/* Takes the descriptor over. The events of all threads on one CPU write to the ring of the first. */
static int join_ring(SampleEvents *sample_events, SampleEventRing *source, int fd)
{
    ARRAY_PUSH(source->fds, fd);
    /* Edge-triggered, since the event of a thread that has exited reports POLLHUP for ever. */
    epoll_ctl(sample_events->epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN | EPOLLET});
    if (source->fds.count == 1)
        return ring_map(&source->ring, fd, sample_events->by_kind[source->kind].ring_size);
    return perf_call_ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, source->fds.items[0]) < 0 ? -errno : 0;
}

static int open_on_cpu(SampleEvents *sample_events, SampleEventKind kind, int cpu, const SampleEventThreads *threads)
{
    SampleEvent *sample_event = &sample_events->by_kind[kind];
    SampleEventRing source = {.kind = kind, .cpu = cpu};
    int r = 0;
    for (size_t i = 0; r == 0 && i < (threads ? threads->count : 1); i++) {
        int fd = threads ? open_for_thread(sample_event, &threads->items[i], cpu) : open_event(sample_event, -1, cpu);
        if (fd >= 0)
            r = join_ring(sample_events, &source, fd);
        else if (fd != -ESRCH || !threads)
            r = fd;
    }
    if (r == 0 && source.fds.count > 0)
        ARRAY_PUSH(sample_events->rings, source);
    else
        close_ring(&source);
    return r;
}

/* Per-thread events can be opened for an offline CPU, and survive hotplug. CPU-wide events cannot, so
 * sample_events_follow_cpus() reopens them. */
static int open_on_cpus(SampleEvents *sample_events, SampleEventKind kind, const CpuSet *cpus,
                        const SampleEventThreads *threads)
{
    CPUSET_FOREACH (cpu, cpus) {
        bool online = cpuset_has(&sample_events->online, cpu);
        if (!online && !threads)
            continue;
        int r = open_on_cpu(sample_events, kind, cpu, threads);
        if (r < 0 && online && (threads || r != -ENODEV))
            return r;
    }
    if (!threads)
        ARRAY_PUSH(sample_events->cpu_wide, (CpuWideEvent){kind, sample_events->by_kind[kind].attr, *cpus});
    return 0;
}

static const CpuSet *all_cpus(const SampleEventRequest *request)
{
    return request->threads ? &request->topology->present : &request->topology->possible;
}

/* The kernel's own chain of the user's stack is kept beside a copy, to go on with where the copy ends. */
static void ask_for_stacks(const SampleEvents *sample_events, struct perf_event_attr *attr, const ProfileSpec *spec)
{
    attr->exclude_callchain_kernel = attr->exclude_kernel;
    attr->exclude_idle = attr->type == PERF_TYPE_SOFTWARE;
    attr->sample_type = PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_CGROUP;
    if (spec->stack_bytes == 0)
        return;
    attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    attr->sample_regs_user = UNWIND_REGISTER_MASK;
    bool halved = !spec->stack_is_asked && sample_events->max_ring_bytes < MIN_ROOMY_RING_BYTES;
    attr->sample_stack_user = halved ? spec->stack_bytes / 2 : spec->stack_bytes;
}

static int open_samples(SampleEvents *sample_events, const SampleEventRequest *request, size_t source)
{
    const ProfileSpec *spec = request->spec;
    const Plan *plan = request->plans[source];
    SampleEventKind kind = SAMPLE_EVENT_SAMPLES + source;
    int r = 0;
    for (size_t i = 0; r == 0 && i < plan->groups.count; i++) {
        const EventGroup *group = &plan->groups.items[i];
        struct perf_event_attr attr = group->members.items[group->members.count - 1].attr;
        attr.freq = 1;
        attr.sample_freq = spec->frequency_hz;
        ask_for_stacks(sample_events, &attr, spec);
        /* Room for about half a second. */
        prepare(sample_events, kind, request, (size_t)spec->frequency_hz * (spec->stack_bytes ?: 256) / 2, attr);
        CpuSet cpus = group->cpus;
        cpuset_intersect(&cpus, request->sampled);
        cpuset_intersect(&cpus, all_cpus(request));
        r = open_on_cpus(sample_events, kind, &cpus, request->threads);
    }
    return r;
}

/* A switch happens in the kernel, so this needs the right to sample there. */
static int open_sleeps(SampleEvents *sample_events, const SampleEventRequest *request)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CONTEXT_SWITCHES, .sample_period = 1};
    ask_for_stacks(sample_events, &attr, request->spec);
    prepare(sample_events, SAMPLE_EVENT_SLEEPS, request, MAX_RING_BYTES, attr);
    return open_on_cpus(sample_events, SAMPLE_EVENT_SLEEPS, all_cpus(request), request->threads);
}

static const struct perf_event_attr dummy = {
    .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY, .exclude_kernel = 1, .exclude_hv = 1};

static int open_tasks(SampleEvents *sample_events, const SampleEventRequest *request)
{
    struct perf_event_attr attr = dummy;
    attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = attr.cgroup = 1;
    prepare(sample_events, SAMPLE_EVENT_TASKS, request, 128 << 10, attr);
    return open_on_cpus(sample_events, SAMPLE_EVENT_TASKS, all_cpus(request), request->threads);
}

static int open_switches(SampleEvents *sample_events, const SampleEventRequest *request)
{
    struct perf_event_attr attr = dummy;
    attr.context_switch = 1;
    prepare(sample_events, SAMPLE_EVENT_SWITCHES, request, 512 << 10, attr);
    return open_on_cpus(sample_events, SAMPLE_EVENT_SWITCHES, all_cpus(request), request->threads);
}

/* A wake-up fires in the task that does the waking, so this event covers all CPUs. */
static int open_wakeups(SampleEvents *sample_events, const SampleEventRequest *request)
{
    SCOPED(close) int folder = tracepoints_open();
    SCOPED(free) char *format = NULL;
    int r = folder < 0 ? folder : file_read(folder, "sched/sched_wakeup/format", &format);
    const char *field = r < 0 ? NULL : strstr(format, " pid;\toffset:");
    if (!field)
        return r ?: -ENOENT;
    sample_events->wakeup_offset = strtoul(strchr(field, ':') + 1, NULL, 10);
    struct perf_event_attr attr = {.type = PERF_TYPE_TRACEPOINT,
                                   .config = tracepoint_id(folder, "sched:sched_wakeup"),
                                   .sample_period = 1,
                                   .sample_type = PERF_SAMPLE_RAW};
    prepare(sample_events, SAMPLE_EVENT_WAKEUPS, &(SampleEventRequest){0}, 2 << 20, attr);
    return open_on_cpus(sample_events, SAMPLE_EVENT_WAKEUPS, &request->topology->possible, NULL);
}

static int explain(const SampleEventRequest *request, size_t source, int code, Error *error)
{
    const char *name = request->plans[source]->events.items[0].name;
    long long max_hz = sysroot_read_number(INT32_MAX, SAMPLE_RATE_LIMIT);
    if (code == -EINVAL && request->spec->frequency_hz > max_hz)
        return error_set(error, ERROR_LIMIT, "%d Hz is above kernel.perf_event_max_sample_rate, which is now %lld",
                         request->spec->frequency_hz, max_hz);
    if (code == -EMFILE || code == -ENFILE)
        return error_set(error, ERROR_LIMIT,
                         "sampling so many threads takes more descriptors than pmud has; "
                         "profile their cgroup instead");
    const char *remedy = code == -ENOBUFS                    ? "; raise kernel.perf_event_mlock_kb or 'ulimit -l'"
                         : code == -EACCES || code == -EPERM ? "; see kernel.perf_event_paranoid, or run as root"
                                                             : "; try cpu-clock";
    return error_set(error, ERROR_UNMEASURABLE, "cannot sample '%s': %s%s", name, strerror(-code), remedy);
}

static int open_states(SampleEvents *sample_events, const SampleEventRequest *request, Strings *notes)
{
    int r = open_switches(sample_events, request);
    if (r < 0)
        return r;
    r = open_sleeps(sample_events, request);
    if (r == -ENOBUFS || r == -EMFILE || r == -ENFILE)
        return r;
    if (r < 0)
        strings_add_unique(notes, "sleeps have no stacks (%s); use the service, or set kernel.perf_event_paranoid to 1",
                           strerror(-r));
    r = open_wakeups(sample_events, request);
    if (r < 0)
        strings_add_unique(notes,
                           "wakeups cannot be traced (%s), so a woken thread counts as asleep until it runs; "
                           "root can trace them",
                           strerror(-r));
    return 0;
}

/* After a failure, `ret_source` is the event that it had come to. */
static int open_with(const SampleEventRequest *request, size_t max_ring_bytes, Strings *notes, SampleEvents **ret,
                     size_t *ret_source)
{
    SCOPED(sample_events_free) SampleEvents *sample_events = xcalloc(1, sizeof(*sample_events));
    sample_events->max_ring_bytes = max_ring_bytes;
    sample_events->online = request->topology->online;
    topology_read_online(&sample_events->online);
    sample_events->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (sample_events->epoll < 0)
        return -errno;
    int r = open_tasks(sample_events, request);
    for (size_t source = 0; r == 0 && source < request->plan_count; source++) {
        *ret_source = source;
        r = open_samples(sample_events, request, source);
    }
    if (r == 0 && request->spec->switches)
        r = open_states(sample_events, request, notes);
    if (r < 0)
        return r;
    log_debug("the profile has %zu rings, of %zu KiB for samples", sample_events->rings.count,
              sample_events->by_kind[SAMPLE_EVENT_SAMPLES].ring_size >> 10);
    *ret = STEAL(sample_events);
    return 0;
}

int sample_events_open(const SampleEventRequest *request, Strings *notes, SampleEvents **ret, Error *error)
{
    size_t cpus = cpuset_count(&request->topology->present), threads = request->threads ? request->threads->count : 1;
    size_t sources = request->plan_count + request->spec->switches;
    size_t each_cpu = threads * (1 + sources) + (request->spec->switches ? threads + 1 : 0);
    int r = descriptors_require(request->targets, cpus * each_cpu, error);
    if (r < 0)
        return r;

    /* A user may lock little memory. All rings shrink alike, or the first CPUs would take it all. */
    r = -ENOBUFS;
    size_t source = 0;
    for (size_t size = MAX_RING_BYTES; r == -ENOBUFS && size >= MIN_RING_BYTES; size /= 2)
        if (size == MIN_RING_BYTES || size * cpus * sources <= MAX_ALL_RINGS_BYTES)
            r = open_with(request, size, notes, ret, &source);
    return r < 0 ? explain(request, source, r, error) : 0;
}

void sample_events_free(SampleEvents *sample_events)
{
    if (!sample_events)
        return;
    ARRAY_FOREACH (source, sample_events->rings)
        close_ring(source);
    free(sample_events->cpu_wide.items);
    close_scoped(&sample_events->epoll);
    free(sample_events->rings.items);
    free(sample_events->due.items);
    free(sample_events);
}

static int control(const SampleEventRing *source, unsigned long request)
{
    int r = 0;
    ARRAY_FOREACH (fd, source->fds)
        if (perf_call_ioctl(*fd, request, 0) < 0)
            r = -errno;
    return r;
}

/* The rings of tasks come first, so mappings are followed before the first sample and after the last. */
int sample_events_start(SampleEvents *sample_events)
{
    int r = 0;
    ARRAY_FOREACH (source, sample_events->rings) {
        if (sample_events->by_kind[source->kind].attr.enable_on_exec)
            continue;
        int result = control(source, PERF_EVENT_IOC_ENABLE);
        if (result < 0)
            r = result;
    }
    return r;
}

void sample_events_stop(SampleEvents *sample_events)
{
    sample_events->stopped = true;
    for (size_t i = sample_events->rings.count; i-- > 0;)
        control(&sample_events->rings.items[i], PERF_EVENT_IOC_DISABLE);
}

static SampleEventReading read_event(int fd)
{
    SampleEventReading reading = {0};
    return perf_call_read(fd, &reading, sizeof(reading)) < 0 ? (SampleEventReading){0} : reading;
}

static bool is_cpu_wide(const SampleEvents *sample_events, const SampleEventRing *source)
{
    return !sample_events->by_kind[source->kind].attr.inherit;
}

/* Closes the CPU-wide events of CPUs that were offline, however briefly. Such an event's enabled time no longer grows.
 */
static void close_dead_rings(SampleEvents *sample_events)
{
    CpuSet alive = sample_events->online;
    ARRAY_FOREACH (source, sample_events->rings) {
        if (source->kind != SAMPLE_EVENT_SAMPLES || !is_cpu_wide(sample_events, source))
            continue;
        uint64_t enabled_ns = read_event(source->fds.items[0]).enabled_ns;
        if (source->enabled_ns == enabled_ns)
            cpuset_remove(&alive, source->cpu);
        source->enabled_ns = enabled_ns;
    }
    size_t kept = 0;
    ARRAY_FOREACH (source, sample_events->rings) {
        if (cpuset_has(&alive, source->cpu) || !is_cpu_wide(sample_events, source))
            sample_events->rings.items[kept++] = *source;
        else
            close_ring(source);
    }
    sample_events->rings.count = kept;
}

bool sample_events_follow_cpus(SampleEvents *sample_events)
{
    if (sample_events->stopped || sample_events->cpu_wide.count == 0 ||
        topology_read_online(&sample_events->online) < 0)
        return false;
    close_dead_rings(sample_events);
    bool any = false;
    ARRAY_FOREACH (cpu_wide, sample_events->cpu_wide) {
        CpuSet lacking = cpu_wide->cpus;
        cpuset_intersect(&lacking, &sample_events->online);
        ARRAY_FOREACH (source, sample_events->rings)
            if (source->kind == cpu_wide->kind)
                cpuset_remove(&lacking, source->cpu);
        sample_events->by_kind[cpu_wide->kind].attr = cpu_wide->attr;
        sample_events->by_kind[cpu_wide->kind].attr.disabled = 0;
        any |= cpuset_count(&lacking) > 0;
        CPUSET_FOREACH (cpu, &lacking)
            open_on_cpu(sample_events, cpu_wide->kind, cpu, NULL);
    }
    return any;
}

int sample_events_fd(const SampleEvents *sample_events)
{
    return sample_events->epoll;
}

size_t sample_events_ring_bytes(const SampleEvents *sample_events, SampleEventKind kind)
{
    return sample_events->by_kind[kind].settled ? sample_events->by_kind[kind].ring_size : 0;
}

bool sample_events_give_cgroups(const SampleEvents *sample_events, SampleEventKind kind)
{
    return sample_events->by_kind[kind].attr.sample_type & PERF_SAMPLE_CGROUP;
}

size_t sample_events_wakeup_offset(const SampleEvents *sample_events)
{
    return sample_events->wakeup_offset;
}

uint64_t sample_events_lost(SampleEvents *sample_events, SampleEventKind kind)
{
    uint64_t counted = 0;
    for (size_t i = 0; sample_events->stopped && i < sample_events->rings.count; i++)
        if (sample_events->rings.items[i].kind == kind)
            ARRAY_FOREACH (fd, sample_events->rings.items[i].fds)
                counted += read_event(*fd).lost;
    return MAX(sample_events->by_kind[kind].lost, counted);
}

uint64_t sample_events_throttles(const SampleEvents *sample_events, SampleEventKind kind)
{
    return sample_events->by_kind[kind].throttles;
}
