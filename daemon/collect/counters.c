#include "collect/counters.h"

#include "collect/open_group.h"
#include "host/process.h"
#include "lib/clock.h"
#include "lib/text.h"

/* The kernel's clock for events may be coarse, so two reads this close together can give the same time. */
#define COARSEST_CLOCK_NS (10 * NS_PER_MS)
#define OPEN_ATTEMPTS 8
/* The counters of AMD's memory controllers stop here, and before Linux 6.12.34 only opening them resets them. */
/* AMD's memory counters stop at this count, so they are replaced before they reach it. */
#define SATURATED_COUNT ((UINT64_C(1) << 48) - 1)

/* One reference to an open group, with its last reading. Most reads find an idle cgroup, so the fields that show this
 * come first, where they share a cache line. */
typedef struct {
    int leader_fd;
    uint32_t descriptors;
    uint64_t enabled_ns, running_ns; /* At the last read, as are the counts. */
    uint64_t *counts;
    const EventGroup *planned;
    OpenGroup *open;
    bool saturates;
} GroupHandle;

struct Counters {
    const Plan *plan;
    CpuSet *all_cpus; /* Set for a thread that moves between types of core. */
    int64_t moved_ns; /* For a whole CPU: when its time was last seen to move. */
    bool whole_cpu;
    bool overdue; /* The last read failed, so the next covers more than its interval. */
    uint32_t count;
    GroupHandle handles[];
};

/* Which of a plan's groups are meant. */
typedef struct {
    const char *box; /* An uncore PMU, or NULL for the software and core groups. */
    int cpu;         /* -1 for any. */
} GroupFilter;

static bool is_selected(const EventGroup *group, GroupFilter selection)
{
    /* A cpumask changes with hotplug, so the caller, not the plan, knows where a box is. */
    if (group->kind == PMU_UNCORE)
        return text_equal(group->pmu, selection.box);
    return !selection.box && (selection.cpu < 0 || cpuset_has(&group->cpus, selection.cpu));
}

static void remember(GroupHandle *handle, const GroupReading *reading)
{
    handle->enabled_ns = reading->enabled_ns;
    handle->running_ns = reading->running_ns;
    memcpy(handle->counts, reading->counts, handle->planned->members.count * sizeof(uint64_t));
}

static int add_handle(Counters *counters, const EventGroup *group, CounterPlace place, Error *error)
{
    OpenGroup *open;
    int r = open_group_acquire(counters->plan, group, place, &open, error);
    if (r < 0)
        return r;
    GroupHandle *handle = &counters->handles[counters->count++];
    *handle = (GroupHandle){
        .leader_fd = open_group_fd(open, 0),
        .descriptors = event_group_descriptors(group, place),
        .counts = xcalloc(group->members.count, sizeof(uint64_t)),
        .planned = group,
        .open = open,
        .saturates = text_after(group->pmu, "amd_umc"),
    };
    if (place.cgroup_fd >= 0)
        return 0;

    /* Take a first reading: a shared group has been counting already, and a thread's group is unreadable if the thread
     * made a child before the group had all its members. */
    GroupReading reading;
    r = event_group_read(handle->leader_fd, handle->descriptors, &reading);
    if (r < 0)
        return error_set(error, r, "cannot read the group of '%s': %s",
                         counters->plan->events.items[group->members.items[0].event].name, strerror(-r));
    remember(handle, &reading);
    return 0;
}

/* The online CPUs, if some core group serves only a part of them. */
static CpuSet *cpus_if_hybrid(const Plan *plan)
{
    CpuSet online = {0};
    ARRAY_FOREACH (group, plan->groups) {
        if (group->kind != PMU_CORE || (cpuset_count(&online) == 0 && topology_read_online(&online) < 0))
            continue;
        CpuSet others = online;
        cpuset_subtract(&others, &group->cpus);
        if (cpuset_count(&others) > 0)
            return xmemdup(&online, sizeof(online));
    }
    return NULL;
}

static int open_selected(const Plan *plan, const char *box, CounterPlace place, Counters **ret, Error *error)
{
    GroupFilter selection = {.box = box, .cpu = place.cpu};
    size_t count = 0;
    ARRAY_FOREACH (group, plan->groups)
        count += is_selected(group, selection);

    SCOPED(counters_close) Counters *counters = xcalloc(1, sizeof(*counters) + count * sizeof(GroupHandle));
    counters->plan = plan;
    counters->whole_cpu = place_is_whole_cpu(place);
    counters->all_cpus = place.thread ? cpus_if_hybrid(plan) : NULL;
    ARRAY_FOREACH (group, plan->groups) {
        int r = is_selected(group, selection) ? add_handle(counters, group, place, error) : 0;
        if (r < 0)
            return r;
    }
    counters->moved_ns = clock_ns(CLOCK_MONOTONIC);
    *ret = STEAL(counters);
    return 0;
}

int counters_open(const Plan *plan, CounterPlace place, Counters **ret, Error *error)
{
    if (!place.thread)
        return open_selected(plan, NULL, place, ret, error);
    SCOPED(close) int handle = thread_hold(place.process, place.thread, place.owner);
    if (handle < 0)
        return error_set(error, handle, "cannot count thread %d: %s", place.thread, strerror(-handle));
    SCOPED(counters_close) Counters *counters = NULL;
    int r = -ECHILD;
    /* A child that the thread starts while a group is half open makes that group unreadable. Rarely a member is refused
     * as invalid instead, probably because the two traded contexts at a switch and the leader left with the child. */
    for (int attempt = 0; (r == -ECHILD || r == -EINVAL) && attempt < OPEN_ATTEMPTS; attempt++)
        r = open_selected(plan, NULL, place, &counters, error);
    if (!thread_is_held(handle, place.owner))
        return error_set(error, -ESRCH, "thread %d exited or changed hands as its counters were opened", place.thread);
    if (r == 0)
        *ret = STEAL(counters);
    return r;
}

int counters_open_box(const Plan *plan, const char *pmu, int cpu, Counters **ret, Error *error)
{
    return open_selected(plan, pmu, (CounterPlace){.cpu = cpu, .cgroup_fd = -1}, ret, error);
}

void counters_close(Counters *counters)
{
    if (!counters)
        return;
    for (GroupHandle *handle = counters->handles; handle < counters->handles + counters->count; handle++) {
        open_group_release(handle->open);
        free(handle->counts);
    }
    free(counters->all_cpus);
    free(counters);
}

static void add_changes(const Counters *counters, const GroupHandle *handle, const GroupReading *reading,
                        Tally *tallies)
{
    uint64_t enabled_ns = reading->enabled_ns - handle->enabled_ns,
             running_ns = reading->running_ns - handle->running_ns;
    for (size_t i = 0; i < handle->planned->members.count; i++) {
        size_t event = handle->planned->members.items[i].event;
        /* Intel's fractions are of all slots since a read last found the group on a CPU. For a task that sleeps, that
         * can be long ago, so only the first reading is sure to be of its own interval. */
        bool averaged = counters->plan->events.items[event].fraction && !counters->whole_cpu && handle->running_ns > 0;
        tallies[event].estimated |= averaged && running_ns > 0;
        tallies[event].missing |= handle->saturates && reading->counts[i] == SATURATED_COUNT;
        if (!counters->plan->events.items[event].gauge)
            tally_add(&tallies[event], reading->counts[i] - handle->counts[i], enabled_ns, running_ns);
        else if (counters->whole_cpu)
            tally_add(&tallies[event], reading->counts[i], enabled_ns, running_ns > 0 ? enabled_ns : 0);
    }
}

static void mark_missing(const GroupHandle *from, const GroupHandle *end, Tally *tallies)
{
    for (const GroupHandle *handle = from; handle < end; handle++)
        ARRAY_FOREACH (member, handle->planned->members)
            tallies[member->event].missing = true;
}

static CountersState give_up(Counters *counters, GroupHandle *failed, Tally *tallies)
{
    open_group_invalidate(failed->open);
    mark_missing(failed, counters->handles + counters->count, tallies);
    counters->overdue = true;
    return COUNTERS_BROKEN;
}

static CountersState read_holds(Counters *counters, Tally *tallies)
{
    GroupHandle *end = counters->handles + counters->count;
    for (GroupHandle *handle = counters->handles; handle < end; handle++) {
        GroupReading reading;
        if (event_group_read(handle->leader_fd, handle->descriptors, &reading) < 0)
            return give_up(counters, handle, tallies);
        if (reading.enabled_ns == handle->enabled_ns) {
            /* A whole CPU's enabled time stops only if the CPU went offline. A cgroup's or thread's stops while it is
             * idle, and then its other groups need not be read. */
            if (counters->whole_cpu && clock_ns(CLOCK_MONOTONIC) - counters->moved_ns > COARSEST_CLOCK_NS)
                return give_up(counters, handle, tallies);
            if (handle == counters->handles && !counters->overdue)
                return COUNTERS_IDLE;
        }
        add_changes(counters, handle, &reading, tallies);
        remember(handle, &reading);
    }
    if (counters->whole_cpu)
        counters->moved_ns = clock_ns(CLOCK_MONOTONIC);
    bool was_overdue = EXCHANGE(counters->overdue, false);
    if (was_overdue)
        mark_missing(counters->handles, end, tallies);
    return counters->count > 0 ? COUNTERS_RAN : COUNTERS_IDLE;
}

/* How many groups count the event, and whether they serve every CPU between them. */
static unsigned count_copies(const Counters *counters, size_t event, bool *ret_everywhere)
{
    unsigned copies = 0;
    CpuSet unserved = *counters->all_cpus;
    for (const GroupHandle *handle = counters->handles; handle < counters->handles + counters->count; handle++)
        ARRAY_FOREACH (member, handle->planned->members)
            if (member->event == event) {
                copies++;
                cpuset_subtract(&unserved, &handle->planned->cpus);
            }
    *ret_everywhere = cpuset_count(&unserved) == 0;
    return copies;
}

/* Each type of core has its own copy of an event, enabled for all of the thread's time but running only on that type.
 * Scaling them one by one would count the thread once for each type, so they are joined first. */
static CountersState read_across_core_types(Counters *counters, Tally *tallies)
{
    size_t events = counters->plan->events.count;
    SCOPED(free) Tally *sums = xcalloc(events, sizeof(Tally));
    bool overdue = counters->overdue;
    CountersState state = read_holds(counters, sums);
    for (size_t event = 0; state != COUNTERS_IDLE && event < events; event++) {
        bool everywhere;
        unsigned copies = count_copies(counters, event, &everywhere);
        if (copies == 0)
            continue;
        const Tally *sum = &sums[event];
        uint64_t enabled_ns = sum->enabled_ns / copies, running_ns = MIN(sum->running_ns, enabled_ns);
        /* The copies are read one after the other, so their times differ a little even without multiplexing. */
        if (running_ns >= enabled_ns - enabled_ns / 1000)
            running_ns = enabled_ns;
        /* Time on a type of core that lacks the event cannot be told from time spent waiting for a counter. */
        tally_add(&tallies[event], sum->count, everywhere ? enabled_ns : running_ns, running_ns);
        tallies[event].estimated |= sum->estimated;
        tallies[event].missing |= overdue || state == COUNTERS_BROKEN || (!everywhere && running_ns < enabled_ns);
    }
    return state;
}

CountersState counters_read(Counters *counters, Tally *tallies)
{
    return counters->all_cpus ? read_across_core_types(counters, tallies) : read_holds(counters, tallies);
}

bool counters_near_saturation(const Counters *counters)
{
    for (const GroupHandle *handle = counters->handles; handle < counters->handles + counters->count; handle++)
        for (size_t i = 0; handle->saturates && i < handle->planned->members.count; i++)
            if (handle->counts[i] > SATURATED_COUNT / 2)
                return true;
    return false;
}

void counters_stop_sharing(const Counters *counters)
{
    for (const GroupHandle *handle = counters->handles; handle < counters->handles + counters->count; handle++)
        open_group_invalidate(handle->open);
}

static const GroupHandle *find_event(const Counters *counters, size_t event, size_t *ret_member)
{
    for (const GroupHandle *handle = counters->handles; handle < counters->handles + counters->count; handle++)
        for (*ret_member = 0; *ret_member < handle->planned->members.count; ++*ret_member)
            if (handle->planned->members.items[*ret_member].event == event)
                return handle;
    return NULL;
}

int counters_fd(const Counters *counters, size_t event)
{
    size_t member;
    const GroupHandle *handle = find_event(counters, event, &member);
    return handle ? open_group_fd(handle->open, member) : -1;
}

int counters_clock_fd(const Counters *counters, size_t event)
{
    size_t member;
    const GroupHandle *handle = find_event(counters, event, &member);
    assert(handle && handle->descriptors > handle->planned->members.count);
    return open_group_fd(handle->open, handle->planned->members.count);
}

static size_t selected_descriptors(const Plan *plan, GroupFilter selection)
{
    CounterPlace place = {.cpu = selection.cpu, .cgroup_fd = -1, .thread = selection.cpu < 0};
    size_t count = 0;
    ARRAY_FOREACH (group, plan->groups)
        count += is_selected(group, selection) ? event_group_descriptors(group, place) : 0;
    return count;
}

static ColumnSet selected_columns(const Plan *plan, GroupFilter selection)
{
    bool for_tasks = !selection.box && selection.cpu < 0;
    ColumnSet columns = {0};
    ARRAY_FOREACH (group, plan->groups)
        ARRAY_FOREACH (member, group->members) {
            const Event *event = &plan->events.items[member->event];
            if (is_selected(group, selection) && (!for_tasks || event_suits_tasks(event)))
                columns_add(&columns, member->event);
        }
    return columns;
}

size_t counters_descriptors(const Plan *plan, int cpu)
{
    return selected_descriptors(plan, (GroupFilter){.cpu = cpu});
}

ColumnSet counters_columns(const Plan *plan, int cpu)
{
    return selected_columns(plan, (GroupFilter){.cpu = cpu});
}

size_t counters_box_descriptors(const Plan *plan, const char *pmu)
{
    return selected_descriptors(plan, (GroupFilter){.box = pmu, .cpu = -1});
}

ColumnSet counters_box_columns(const Plan *plan, const char *pmu)
{
    return selected_columns(plan, (GroupFilter){.box = pmu, .cpu = -1});
}
