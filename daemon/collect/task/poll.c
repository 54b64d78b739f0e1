#include "collect/task/poll.h"

#include "host/sysroot.h"
#include "host/task.h"
#include "lib/clock.h"
#include "lib/text.h"

typedef struct {
    TaskActivity last; /* It holds a reference to the cgroup. */
    int64_t cpu_ns;
    TaskIo io;
    bool has_io;
    uint64_t seen_in;
} PolledProcess;

struct ProcessPoll {
    Subscription *subscription;
    const Plan *plan;
    uid_t owner;
    Map by_pid;
    uint64_t round;
    uint64_t began_ticks; /* When the last round began, since boot. */
};

ProcessPoll *process_poll_new(Subscription *subscription, const Plan *plan, uid_t owner)
{
    return xmemdup(&(ProcessPoll){.subscription = subscription, .plan = plan, .owner = owner}, sizeof(ProcessPoll));
}

static void polled_process_free(PolledProcess *process)
{
    cgroup_unref(process->last.id.cgroup);
    free(process);
}

void process_poll_free(ProcessPoll *poll)
{
    if (!poll)
        return;
    MAP_FOREACH (entry, &poll->by_pid)
        polled_process_free(entry->value);
    map_done(&poll->by_pid);
    free(poll);
}

/* A process whose cgroup is not in pmud's tree is taken for the root's. */
static Cgroup *find_cgroup(const ProcessPoll *poll, pid_t pid)
{
    const CgroupMount *mount = subscription_mount(poll->subscription);
    SCOPED(free) char *text = sysroot_read("/proc/%d/cgroup", pid);
    SCOPED(free) char *path = cgroup_path_of_task(mount, text);
    Cgroup *cgroup = path ? subscription_find_path(poll->subscription, path) : NULL;
    uint64_t id = path && !cgroup ? cgroup_id_at(mount->root, path + 1) : 0;
    if (id != 0)
        cgroup = subscription_find_id(poll->subscription, id);
    return cgroup ?: subscription_find_path(poll->subscription, "/");
}

/* On success the activity holds a reference to its cgroup. */
static bool identify(const ProcessPoll *poll, pid_t pid, uid_t uid, TaskActivity *ret)
{
    SCOPED(close) int fd = task_stat_open(pid);
    TaskStat stat;
    if (fd < 0 || task_stat_read(fd, &stat) < 0)
        return false;
    *ret = (TaskActivity){
        .id = {.cgroup = find_cgroup(poll, pid), .named = true, .pid = pid, .start_ticks = stat.start_ticks},
        .seen_ns = clock_ns(CLOCK_MONOTONIC),
        .described = true,
        .parent = stat.parent,
        .uid = uid,
    };
    /* /proc adds a kernel worker's present job to its name. */
    if (stat.parent == KTHREADD_PID && text_after(stat.command, "kworker/"))
        stat.command[strcspn(stat.command, "-+")] = '\0';
    memcpy(ret->id.name, stat.command, strnlen(stat.command, HOOK_NAME_BYTES - 1));
    return ret->id.cgroup != NULL;
}

static void add_growth(const ProcessPoll *poll, const PolledProcess *before, const PolledProcess *now, Tally *tallies)
{
    uint64_t cpu_ns = MAX(now->cpu_ns - before->cpu_ns, 0);
    tally_add(&tallies[TASK_CPU_NS], cpu_ns, cpu_ns, cpu_ns);
    for (size_t event = 0; event < poll->plan->events.count; event++)
        if (plan_event_is_clock(poll->plan, event))
            tallies[TASK_EVENTS + event] = tallies[TASK_CPU_NS];
    /* The totals fall when a thread exits. */
    bool has_io = before->has_io && now->has_io && now->io.read_bytes >= before->io.read_bytes &&
                  now->io.written_bytes >= before->io.written_bytes;
    tallies[TASK_READ].missing = tallies[TASK_WRITTEN].missing = !has_io;
    if (!has_io)
        return;
    tally_add(&tallies[TASK_READ], now->io.read_bytes - before->io.read_bytes, 0, 0);
    tally_add(&tallies[TASK_WRITTEN], now->io.written_bytes - before->io.written_bytes, 0, 0);
}

static void poll_process(ProcessPoll *poll, pid_t pid, TaskActivities *activities)
{
    PolledProcess *known = map_get(&poll->by_pid, pid);
    PolledProcess now = {.cpu_ns = task_cpu_time_ns(pid), .seen_in = poll->round};
    if (known && now.cpu_ns == known->cpu_ns) {
        known->seen_in = poll->round;
        return;
    }
    uid_t uid;
    if (now.cpu_ns < 0 || task_owner(pid, &uid) < 0 || (poll->owner != 0 && uid != poll->owner))
        return;
    bool identified = identify(poll, pid, uid, &now.last);
    if (!identified)
        return;
    now.has_io = task_read_io(pid, &now.io) == 0;

    Tally *tallies = activities_add(activities, now.last);
    if (known && known->last.id.start_ticks == now.last.id.start_ticks)
        add_growth(poll, known, &now, tallies);
    else if (poll->round > 1 && now.last.id.start_ticks >= poll->began_ticks)
        add_growth(poll, &(PolledProcess){.has_io = true}, &now, tallies);
    if (known)
        polled_process_free(known);
    map_put(&poll->by_pid, pid, xmemdup(&now, sizeof(now)));
}

static void add_ends(ProcessPoll *poll, TaskActivities *activities)
{
    SCOPED(pids_done) Pids gone = {0};
    MAP_FOREACH (entry, &poll->by_pid)
        if (((PolledProcess *)entry->value)->seen_in != poll->round)
            ARRAY_PUSH(gone, (pid_t)entry->key);
    ARRAY_FOREACH (pid, gone) {
        PolledProcess *process = map_remove(&poll->by_pid, *pid);
        process->last.end = HOOK_END_UNSEEN;
        process->last.seen_ns = clock_ns(CLOCK_MONOTONIC);
        Tally *tallies = activities_add(activities, process->last);
        for (size_t i = 0; i < activities->width; i++)
            tallies[i].missing = true;
        polled_process_free(process);
    }
}

void process_poll_read(ProcessPoll *poll, TaskActivities *activities)
{
    uint64_t now_ticks = ticks_from_ns(clock_ns(CLOCK_BOOTTIME));
    SCOPED(pids_done) Pids pids = task_list_processes();
    if (pids.count == 0)
        return;
    poll->round++;
    ARRAY_FOREACH (pid, pids)
        poll_process(poll, *pid, activities);
    add_ends(poll, activities);
    poll->began_ticks = now_ticks;
}
