#include "collect/open_group.h"

#include <stddef.h>
#include <string.h>

#include "host/perf_calls.h"
#include "lib/clock.h"
#include "lib/text.h"
#include "watch/hook.h"

/* A child's copy of a group is incomplete for an instant while that child starts or exits. */
#define CHILD_RETRIES 20
#define CHILD_RETRY_NS (50 * NS_PER_US)

struct OpenGroup {
    unsigned references;
    int cpu;
    struct perf_event_attr *attrs; /* Set if it may be shared. */
    unsigned copy;                 /* Which of its plan's identical groups it is. */
    size_t count;
    int fds[];
};

static pthread_mutex_t shared_lock = PTHREAD_MUTEX_INITIALIZER;
static ARRAY(OpenGroup *) shared_by_cpu[CPUSET_SIZE];

/* Where the hook cannot read a group's running time, a clock in the group gives it that. Any whole CPU's group may come
 * to be shared with the hook. */
static bool needs_clock(const EventGroup *group, CounterPlace place)
{
    return group->kind == PMU_CORE && place_is_whole_cpu(place) && hook_lacks_times();
}

/* Taking a CPU offline stops its events for good and dissolves their groups. A stopped event of a cgroup reads like
 * an idle one, so a lone event gets a companion that counts nothing, whose loss shows in the very next read. */
size_t event_group_descriptors(const EventGroup *group, CounterPlace place)
{
    bool needs_witness = group->members.count == 1 && place.cpu >= 0 && group->kind != PMU_UNCORE;
    return group->members.count + (needs_witness || needs_clock(group, place));
}

static struct perf_event_attr *attrs_for(const EventGroup *group, CounterPlace place, size_t count)
{
    const struct perf_event_attr companion = {.type = PERF_TYPE_SOFTWARE,
                                              .config = needs_clock(group, place) ? PERF_COUNT_SW_CPU_CLOCK
                                                                                  : PERF_COUNT_SW_DUMMY};
    struct perf_event_attr *attrs = xcalloc(count, sizeof(*attrs));
    for (size_t i = 0; i < count; i++) {
        attrs[i] = i < group->members.count ? group->members.items[i].attr : companion;
        attrs[i].size = sizeof(*attrs);
        attrs[i].read_format = PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
        attrs[i].inherit = place.thread != 0;
        /* The kernel's check that a group fits ignores members that are disabled. */
        attrs[i].disabled = i == 0;
        attrs[i].enable_on_exec = i == 0 && place.from_exec;
    }
    return attrs;
}

static const char *remedy_for(int code)
{
    switch (code) {
    case EACCES:
    case EPERM:
        return "; run pmud as root, or lower kernel.perf_event_paranoid";
    case EMFILE:
        return "; raise pmud's limit on open files (LimitNOFILE=)";
    case EBUSY:
        return "; another driver holds the counters, see 'pmuctl doctor'";
    default:
        return "";
    }
}

static int explain_failure(const char *event, CounterPlace place, int code, Error *error)
{
    if (place.thread)
        return error_set(error, -code, "cannot count '%s' for thread %d: %s%s", event, place.thread, strerror(code),
                         remedy_for(code));
    if (code == ENODEV)
        return error_set(error, -code, "cannot count '%s' on CPU %d, which is offline", event, place.cpu);
    return error_set(error, -code, "cannot count '%s' on CPU %d: %s%s", event, place.cpu, strerror(code),
                     remedy_for(code));
}

static void close_group(OpenGroup *group)
{
    /* The leader last, or each member would become a group of its own and compete for counters. */
    while (group->count > 0)
        perf_call_close(group->fds[--group->count]);
    free(group->attrs);
    free(group);
}
DEFINE_SCOPED(OpenGroup, close_group)

static int open_members(const Plan *plan, const EventGroup *planned, const struct perf_event_attr *attrs,
                        CounterPlace place, OpenGroup **ret, Error *error)
{
    size_t count = event_group_descriptors(planned, place);
    SCOPED(close_group) OpenGroup *group = xcalloc(1, sizeof(*group) + count * sizeof(int));
    group->references = 1;
    group->cpu = place.cpu;

    pid_t pid = place.thread ? place.thread : place.cgroup_fd;
    unsigned long flags = place.cgroup_fd >= 0 ? PERF_FLAG_PID_CGROUP : 0;
    for (size_t i = 0; i < count; i++) {
        const Event *event = &plan->events.items[planned->members.items[MIN(i, planned->members.count - 1)].event];
        int fd = perf_call_open(&attrs[i], pid, place.cpu, i == 0 ? -1 : group->fds[0], flags);
        if (fd < 0)
            return explain_failure(event->name, place, errno, error);
        group->fds[group->count++] = fd;
        if (i == count - 1 && !place.from_exec && perf_call_ioctl(group->fds[0], PERF_EVENT_IOC_ENABLE, 0) < 0)
            return explain_failure(event->name, place, errno, error);
    }
    *ret = STEAL(group);
    return 0;
}

static void stop_sharing(OpenGroup *group)
{
    __typeof__(&shared_by_cpu[0]) shared = &shared_by_cpu[group->cpu];
    ARRAY_REMOVE(*shared, group);
    if (shared->count == 0) {
        free(STEAL(shared->items));
        shared->capacity = 0;
    }
}

static bool attrs_equal(const struct perf_event_attr *a, const struct perf_event_attr *b, size_t count)
{
    /* The kernel's structure has no padding. */
    return memcmp((const char *)a, (const char *)b, count * sizeof(*a)) == 0;
}

/* Copies within one plan were asked for by name, and each takes counters of its own. */
static unsigned earlier_copies(const Plan *plan, const EventGroup *group)
{
    unsigned copies = 0;
    for (const EventGroup *other = plan->groups.items; other < group; other++) {
        bool same = other->members.count == group->members.count && text_equal(other->pmu, group->pmu);
        for (size_t i = 0; same && i < group->members.count; i++)
            same = attrs_equal(&other->members.items[i].attr, &group->members.items[i].attr, 1);
        copies += same;
    }
    return copies;
}

/* Returns a reference to a shared group with these attributes that still counts, or NULL. */
static OpenGroup *ref_shared(int cpu, const struct perf_event_attr *attrs, size_t count, unsigned copy)
{
    ASSERT_LOCKED(&shared_lock);
    ARRAY_FOREACH (entry, shared_by_cpu[cpu]) {
        OpenGroup *group = *entry;
        GroupReading reading;
        if (group->count == count && group->copy == copy && attrs_equal(group->attrs, attrs, count) &&
            event_group_read(group->fds[0], count, &reading) == 0) {
            group->references++;
            return group;
        }
    }
    return NULL;
}

int open_group_acquire(const Plan *plan, const EventGroup *group, CounterPlace place, OpenGroup **ret, Error *error)
{
    size_t count = event_group_descriptors(group, place);
    SCOPED(free) struct perf_event_attr *attrs = attrs_for(group, place, count);
    if (!place_is_whole_cpu(place))
        return open_members(plan, group, attrs, place, ret, error);

    unsigned copy = earlier_copies(plan, group);
    pthread_mutex_lock(&shared_lock);
    OpenGroup *shared = ref_shared(place.cpu, attrs, count, copy);
    pthread_mutex_unlock(&shared_lock);
    if (shared) {
        *ret = shared;
        return 0;
    }

    /* Opening can block, and ticks take the lock when a CPU comes or goes, so it happens outside the lock. If another
     * session opens the same group meanwhile, the second one is closed again. */
    SCOPED(close_group) OpenGroup *opened = NULL;
    int r = open_members(plan, group, attrs, place, &opened, error);
    if (r < 0)
        return r;
    LOCK_SCOPE(&shared_lock);
    shared = ref_shared(place.cpu, attrs, count, copy);
    if (!shared) {
        shared = STEAL(opened);
        shared->attrs = STEAL(attrs);
        shared->copy = copy;
        ARRAY_PUSH(shared_by_cpu[place.cpu], shared);
    }
    *ret = shared;
    return 0;
}

static bool drop_last_reference(OpenGroup *group)
{
    LOCK_SCOPE(&shared_lock);
    if (--group->references > 0)
        return false;
    stop_sharing(group);
    return true;
}

void open_group_release(OpenGroup *group)
{
    /* Outside the lock: closing a tracepoint can block for tens of milliseconds. */
    if (!group->attrs || drop_last_reference(group))
        close_group(group);
}

void open_group_invalidate(OpenGroup *group)
{
    if (!group->attrs)
        return;
    LOCK_SCOPE(&shared_lock);
    stop_sharing(group);
}

int open_group_fd(const OpenGroup *group, size_t member)
{
    return group->fds[member];
}

int event_group_read(int leader_fd, size_t members, GroupReading *ret)
{
    size_t size = offsetof(GroupReading, counts) + members * sizeof(uint64_t);
    for (int retries = 0;; retries++) {
        ssize_t got = perf_call_read(leader_fd, ret, size);
        if (got >= 0)
            return (size_t)got == size ? 0 : -ENODEV;
        if (errno != ECHILD || retries == CHILD_RETRIES)
            return -errno;
        struct timespec pause = timespec_from_ns(CHILD_RETRY_NS);
        nanosleep(&pause, NULL);
    }
}
