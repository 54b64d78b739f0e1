/* The daemon's seams, host/perf_calls.h and lib/clock.h, answered from the scenario. */
#include <err.h>
#include <fcntl.h>
#include <sys/eventfd.h>

#include "host/perf_calls.h"
#include "lib/clock.h"
#include "lib/file.h"
#include "lib/map.h"
#include "lib/text.h"
#include "tests/sim/schedule.h"
#include "tests/sim/validate.h"

/* Reads of different counters that follow this closely see one instant, so that a tick's cost stays linear. */
#define READ_BURST_NS (200 * NS_PER_US)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool inside; /* This thread has the lock. */
/* From the first read of a probe until it is closed, only the PMU's read_ns moves this thread's clock. The daemon would
 * otherwise time the simulation's own work. */
static _Thread_local int64_t probe_began_ns;
static Simulation simulation;
static Map counters; /* By descriptor. */
static int64_t calls_since_fault;
static int64_t last_read_ns;
static int64_t reading_ns; /* What slow reads have added to the clocks. */
static FILE *call_log;

static int64_t real_clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static int64_t monotonic_ns(void)
{
    return real_clock_ns(CLOCK_MONOTONIC) + simulation.scenario->stalled_ns + reading_ns;
}

static void log_call(json_t *entry)
{
    json_object_set_new(entry, "daemon", json_integer(getpid()));
    json_dumpf(entry, call_log, JSON_COMPACT);
    fputc('\n', call_log);
    fflush(call_log);
    json_decref(entry);
}

static void list_remove(CounterList *list, const Counter *counter)
{
    size_t kept = 0;
    ARRAY_FOREACH (item, *list)
        if (*item != counter)
            list->items[kept++] = *item;
    list->count = kept;
}

static void join_group(Counter *counter, Counter *leader)
{
    counter->leader = leader;
    ARRAY_PUSH(leader->members, counter);
    if (leader == counter)
        ARRAY_PUSH(simulation.leaders, counter);
}

static void dissolve_group(Counter *leader)
{
    for (size_t i = 1; i < leader->members.count; i++)
        join_group(leader->members.items[i], leader->members.items[i]);
    leader->members.count = MIN(leader->members.count, 1);
}

static void unplug_counters(const Scenario *old, const Scenario *new)
{
    MAP_FOREACH (entry, &counters) {
        Counter *counter = entry->value;
        if (counter->pid >= 0 || scenario_unplugs(old, counter->cpu) == scenario_unplugs(new, counter->cpu))
            continue;
        const SimPmu *pmu = scenario_pmu(old, counter->type);
        if (pmu && pmu->kind == PMU_UNCORE)
            continue;
        counter->unplugged = true;
        dissolve_group(counter);
    }
}

static void open_log(void)
{
    SCOPED(free) char *path = xasprintf("%s.log", scenario_path());
    call_log = fopen(path, "ae");
    if (!call_log)
        err(EXIT_FAILURE, "cannot write %s", path);
    log_call(json_pack("{ss}", "call", "start"));
}

/* A new scenario holds from when it was written, not from when it is noticed. */
static void follow_scenario(void)
{
    Scenario *old = simulation.scenario, *new = scenario_read_changed();
    if (!new)
        return;
    if (old) {
        schedule_advance(&simulation, new->written_ns + old->stalled_ns + reading_ns);
        unplug_counters(old, new);
        if (!json_equal(old->fault, new->fault))
            calls_since_fault = 0;
        scenario_free(old);
    } else {
        open_log();
    }
    simulation.scenario = new;
    simulation.began_ns = simulation.counted_ns;
    last_read_ns = 0;
}

static void enter(void)
{
    pthread_mutex_lock(&lock);
    inside = true;
    follow_scenario();
}

/* Turns a negative errno into what a system call gives. */
static ssize_t leave(ssize_t result)
{
    inside = false;
    pthread_mutex_unlock(&lock);
    if (result < 0)
        errno = -result;
    return result < 0 ? -1 : result;
}

static bool is_due_to_fail(const char *call)
{
    const json_t *fault = simulation.scenario->fault;
    if (!text_equal(json_get_string(fault, "call"), call))
        return false;
    int64_t past = ++calls_since_fault - json_get_integer(fault, "nth");
    if (past < 0 || past >= json_get_integer(fault, "times"))
        return false;
    log_call(json_pack("{ss}", "call", "fault"));
    return true;
}

static int fault_error(void)
{
    return -json_get_integer(simulation.scenario->fault, "errno");
}

static int injected_error(const char *call)
{
    return is_due_to_fail(call) ? fault_error() : 0;
}

/* The linker sends the daemon's calls of these here. The simulation's own use of the files never fails. */
#define FAILING_FILE_CALL(function, parameters, arguments)                                                             \
    int __real_##function parameters;                                                                                  \
    int __wrap_##function parameters;                                                                                  \
    int __wrap_##function parameters                                                                                   \
    {                                                                                                                  \
        int r = 0;                                                                                                     \
        if (!inside) {                                                                                                 \
            enter();                                                                                                   \
            leave(r = injected_error("file"));                                                                         \
        }                                                                                                              \
        return r ?: __real_##function arguments;                                                                       \
    }

FAILING_FILE_CALL(file_read, (int directory, const char *path, char **ret), (directory, path, ret))
FAILING_FILE_CALL(file_write, (const char *path, const char *text), (path, text))
FAILING_FILE_CALL(file_replace, (const char *path, const char *text), (path, text))
FAILING_FILE_CALL(directory_list, (const char *path, Strings *names), (path, names))

int64_t clock_ns(clockid_t clock)
{
    int saved_errno = errno;
    enter();
    const Scenario *scenario = simulation.scenario;
    int64_t ns = clock == CLOCK_MONOTONIC && probe_began_ns ? probe_began_ns : real_clock_ns(clock);
    if (clock == CLOCK_REALTIME)
        ns += scenario->wall_step_ns;
    if (clock == CLOCK_REALTIME || clock == CLOCK_BOOTTIME)
        ns += scenario->suspended_ns;
    if (clock == CLOCK_REALTIME || clock == CLOCK_BOOTTIME || clock == CLOCK_MONOTONIC)
        ns += scenario->stalled_ns + reading_ns;
    leave(0);
    errno = saved_errno;
    return ns;
}

static int add_counter(Counter *counter, int leader, unsigned long flags)
{
    counter->leader = leader >= 0 ? map_get(&counters, leader) : NULL;
    int r = injected_error("open");
    if (r == 0)
        r = leader >= 0 && !counter->leader ? -EBADF : counter_validate(simulation.scenario, counter, flags);
    if (r < 0)
        return r;
    /* A real descriptor, so that limits and leaks are real too. */
    counter->fd = eventfd(0, EFD_CLOEXEC);
    if (counter->fd < 0)
        return -errno;
    schedule_advance(&simulation, monotonic_ns());
    last_read_ns = 0;
    map_put(&counters, counter->fd, counter);
    join_group(counter, counter->leader ? counter->leader : counter);
    return counter->fd;
}

static void counter_free(Counter *counter)
{
    free(counter->members.items);
    free(counter->cgroup);
    free(counter);
}

int perf_call_open(const struct perf_event_attr *attr, pid_t pid, int cpu, int leader, unsigned long flags)
{
    enter();
    Counter *counter = xcalloc(1, sizeof(*counter));
    bool enabled = !attr->disabled || (attr->enable_on_exec && pid > 0); /* The daemon itself never executes. */
    *counter = (Counter){.attr = *attr, .cpu = cpu, .pid = pid, .enabled = enabled};
    int fd = add_counter(counter, leader, flags);
    const SimPmu *pmu = scenario_pmu(simulation.scenario, counter->type);
    log_call(json_pack("{ss si si ss? sI sI si si ss? sb sb}", "call", "open", "fd", fd, "leader",
                       leader < 0 ? fd : leader, "pmu", pmu ? pmu->name : NULL, "config",
                       (json_int_t)counter->config[0], "config1", (json_int_t)counter->config[1], "cpu", cpu, "pid",
                       counter->pid, "cgroup", counter->cgroup, "pinned", (int)attr->pinned, "exclude_kernel",
                       (int)attr->exclude_kernel));
    if (fd < 0)
        counter_free(counter);
    return leave(fd);
}

static ssize_t read_counter(Counter *counter, void *buffer, size_t size)
{
    uint64_t format = counter->attr.read_format;
    bool grouped = format & PERF_FORMAT_GROUP;
    const Counter *first = grouped ? counter->leader : counter;
    ARRAY(uint64_t) words = {0};
    ARRAY_PUSH(words, grouped ? first->members.count : (uint64_t)counter->count);
    if (format & PERF_FORMAT_TOTAL_TIME_ENABLED)
        ARRAY_PUSH(words, first->enabled_ns);
    if (format & PERF_FORMAT_TOTAL_TIME_RUNNING)
        ARRAY_PUSH(words, first->running_ns);
    for (size_t i = 0; i < (grouped ? first->members.count : 1); i++) {
        const Counter *member = grouped ? first->members.items[i] : counter;
        if (grouped)
            ARRAY_PUSH(words, member->count);
        if (format & PERF_FORMAT_ID)
            ARRAY_PUSH(words, member->fd);
    }
    size_t length = words.count * sizeof(*words.items);
    memcpy(buffer, words.items, MIN(length, size));
    free(words.items);
    return length > size ? -ENOSPC : (ssize_t)length;
}

ssize_t perf_call_read(int fd, void *buffer, size_t size)
{
    enter();
    Counter *counter = map_get(&counters, fd);
    if (!counter)
        return leave(-EBADF);
    if (is_due_to_fail("read")) {
        size_t length = MIN(size, (size_t)json_get_integer(simulation.scenario->fault, "length"));
        memset(buffer, 0xff, length);
        return leave(fault_error() ?: (ssize_t)length);
    }
    const SimPmu *pmu = scenario_pmu(simulation.scenario, counter->type);
    if (counter->pid == 0 && !probe_began_ns)
        probe_began_ns = real_clock_ns(CLOCK_MONOTONIC);
    reading_ns += pmu ? pmu->read_ns : 0;
    if (monotonic_ns() - last_read_ns > READ_BURST_NS || counter->read_ns == simulation.counted_ns) {
        schedule_advance(&simulation, monotonic_ns());
        last_read_ns = monotonic_ns();
    }
    counter->read_ns = simulation.counted_ns;
    return leave(counter->failed ? 0 : read_counter(counter, buffer, size));
}

static int control(Counter *counter, unsigned long request)
{
    if (request == PERF_EVENT_IOC_RESET)
        counter->count = 0;
    else if (request == PERF_EVENT_IOC_ENABLE || request == PERF_EVENT_IOC_DISABLE)
        counter->enabled = request == PERF_EVENT_IOC_ENABLE;
    else
        return -ENOTTY;
    counter->failed &= request != PERF_EVENT_IOC_ENABLE;
    return 0;
}

int perf_call_ioctl(int fd, unsigned long request, unsigned long argument)
{
    enter();
    Counter *counter = map_get(&counters, fd);
    int r = counter ? injected_error("ioctl") : -EBADF;
    if (r < 0)
        return leave(r);
    schedule_advance(&simulation, monotonic_ns());
    last_read_ns = 0;
    if (!(argument & PERF_IOC_FLAG_GROUP))
        return leave(control(counter, request));
    ARRAY_FOREACH (member, counter->leader->members)
        r = control(*member, request);
    return leave(r);
}

int perf_call_close(int fd)
{
    enter();
    Counter *counter = map_remove(&counters, fd);
    if (!counter)
        errx(EXIT_FAILURE, "descriptor %d was closed twice, or is not a counter", fd);
    probe_began_ns = 0;
    schedule_advance(&simulation, monotonic_ns());
    dissolve_group(counter);
    list_remove(&counter->leader->members, counter);
    list_remove(&simulation.leaders, counter);
    counter_free(counter);
    log_call(json_pack("{ss si}", "call", "close", "fd", fd));
    return leave(close(fd));
}
