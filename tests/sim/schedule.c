#include "tests/sim/schedule.h"

#include <signal.h>

#include "host/sysroot.h"
#include "lib/clock.h"

#define SATURATED_COUNT ((double)((UINT64_C(1) << 48) - 1))

/* The counters of one PMU that are taken. */
typedef struct {
    int general, narrow;
    uint64_t fixed; /* A bit for each entry of SimPmu.fixed. */
} Usage;

/* One PMU over a stretch of time in which nothing is opened, closed or changed. */
typedef struct {
    const Simulation *simulation;
    const SimPmu *pmu; /* NULL for groups that need no counter. */
    Usage taken;       /* By the watchdog and other holders. */
    int64_t from_ns, until_ns, turn_ns;
} Stretch;

const SimPmu *group_hardware(const Scenario *scenario, const Counter *leader)
{
    ARRAY_FOREACH (member, leader->members) {
        const SimPmu *pmu = scenario_pmu(scenario, (*member)->type);
        if (pmu && pmu->kind != PMU_SOFTWARE)
            return pmu;
    }
    return NULL;
}

bool counter_is_topdown_metric(const SimPmu *pmu, const Counter *counter)
{
    return pmu->topdown && (counter->config[0] & 0xf8ff) == 0x8000;
}

static bool take_counter(Usage *usage, const SimPmu *pmu, uint64_t config)
{
    for (size_t i = 0; i < json_array_size(pmu->fixed); i++)
        if ((uint64_t)json_integer_value(json_array_get(pmu->fixed, i)) == config && !(usage->fixed >> i & 1)) {
            usage->fixed |= UINT64_C(1) << i;
            return true;
        }
    if (configs_contain(pmu->fixed_only, config))
        return false;
    if (configs_contain(pmu->narrow, config & 0xff) && ++usage->narrow > pmu->narrow_counters)
        return false;
    return ++usage->general <= pmu->counters;
}

static bool take_for_member(Usage *usage, const SimPmu *pmu, const Counter *member)
{
    return member->type != pmu->type || counter_is_topdown_metric(pmu, member) ||
           take_counter(usage, pmu, member->config[0]);
}

/* All or nothing. As in the kernel, members that are disabled do not count. */
static bool take_for_group(Usage *usage, const SimPmu *pmu, const Counter *leader)
{
    Usage wanted = *usage;
    ARRAY_FOREACH (member, leader->members)
        if (pmu && (*member == leader || (*member)->enabled) && !take_for_member(&wanted, pmu, *member))
            return false;
    *usage = wanted;
    return true;
}

bool group_would_fit(const SimPmu *pmu, const Counter *leader, const Counter *candidate)
{
    Usage usage = {0};
    return (!leader || take_for_group(&usage, pmu, leader)) && take_for_member(&usage, pmu, candidate);
}

/* How long turn number `turn` of `turns` has had the counters since time began. */
static int64_t turn_total(int64_t time_ns, int64_t turn_ns, size_t turn, size_t turns)
{
    int64_t round_ns = turn_ns * turns, into_ns = time_ns % round_ns - turn_ns * turn;
    return time_ns / round_ns * turn_ns + MIN(MAX(into_ns, 0), turn_ns);
}

static void add_running(const Stretch *stretch, Counter *leader, int cpu, const Load *load, int64_t ns)
{
    ARRAY_FOREACH (member, leader->members) {
        Counter *counter = *member;
        if (!counter->enabled)
            continue;
        const Rate *rate = scenario_rate(stretch->simulation->scenario, counter->type, counter->config, cpu, load);
        double seen = (counter->attr.exclude_kernel ? 0 : rate->kernel_share) +
                      (counter->attr.exclude_user ? 0 : 1 - rate->kernel_share);
        counter->count = rate->gauge ? rate->per_second : counter->count + rate->per_second * seen * ns / NS_PER_S;
        if (stretch->pmu && stretch->pmu->saturates)
            counter->count = MIN(counter->count, SATURATED_COUNT);
        counter->running_ns += ns;
    }
}

static bool group_sees(const Stretch *stretch, const Counter *leader, int cpu, const Load *load)
{
    return leader->enabled && !leader->unplugged && !leader->failed && (leader->cpu < 0 || leader->cpu == cpu) &&
           (leader->pid < 0 || leader->pid == load->pid) &&
           (!leader->cgroup || cgroup_contains(leader->cgroup, load->cgroup)) &&
           group_hardware(stretch->simulation->scenario, leader) == stretch->pmu;
}

/* Gives `ns` to each of the groups that fits, from the one whose turn it is. The first that does not blocks the rest.
 */
static void fill_counters(const Stretch *stretch, Counter *const *groups, size_t count, size_t turn, int64_t ns,
                          Usage *usage, int64_t *had_ns)
{
    for (size_t i = 0; i < count && take_for_group(usage, stretch->pmu, groups[(turn + i) % count]); i++)
        had_ns[(turn + i) % count] += ns;
}

/* The first `of_cpu` groups are the CPU's and the cgroups', and the rest the task's. Each kind takes turns among
 * itself, and the task's get only what the others leave. */
static void rotate(const Stretch *stretch, const CounterList *groups, size_t of_cpu, Usage taken, int cpu,
                   const Load *load, bool tasks_only)
{
    SCOPED(free) int64_t *had_ns = xcalloc(groups->count + 1, sizeof(*had_ns));
    size_t of_task = groups->count - of_cpu, turns = MAX(of_cpu, 1) * MAX(of_task, 1);
    for (size_t turn = 0; groups->count > 0 && turn < turns; turn++) {
        int64_t ns = turn_total(stretch->until_ns, stretch->turn_ns, turn, turns) -
                     turn_total(stretch->from_ns, stretch->turn_ns, turn, turns);
        Usage usage = taken;
        if (ns == 0)
            continue;
        fill_counters(stretch, groups->items, of_cpu, turn, ns, &usage, had_ns);
        fill_counters(stretch, groups->items + of_cpu, of_task, turn, ns, &usage, had_ns + of_cpu);
    }
    /* Rounded once, so that a group that had every turn has run for exactly as long as it was enabled. */
    for (size_t i = 0; i < groups->count; i++)
        if (had_ns[i] > 0 && (!tasks_only || groups->items[i]->pid >= 0))
            add_running(stretch, groups->items[i], cpu, load, had_ns[i] * load->share);
}

/* With `tasks_only`, the CPU's own groups compete for counters but do not count the load. */
static void run_load(const Stretch *stretch, int cpu, const Load *load, bool tasks_only)
{
    int64_t ns = (stretch->until_ns - stretch->from_ns) * load->share;
    bool served = !stretch->pmu || cpuset_has(&stretch->pmu->cpus, cpu);
    Usage taken = stretch->taken;
    CounterList flexible = {0};
    size_t of_cpu = 0;
    ARRAY_FOREACH (item, stretch->simulation->leaders) {
        Counter *leader = *item;
        if (!group_sees(stretch, leader, cpu, load))
            continue;
        bool counts = !tasks_only || leader->pid >= 0;
        ARRAY_FOREACH (member, leader->members)
            (*member)->enabled_ns += counts && (*member)->enabled ? ns : 0;
        if (!served)
            continue;
        if (!leader->attr.pinned && leader->pid < 0) {
            *ARRAY_OPEN_GAP(flexible, of_cpu) = leader;
            of_cpu++;
        } else if (!leader->attr.pinned)
            ARRAY_PUSH(flexible, leader);
        else if (!take_for_group(&taken, stretch->pmu, leader))
            leader->failed = true;
        else if (counts)
            add_running(stretch, leader, cpu, load, ns);
    }
    rotate(stretch, &flexible, of_cpu, taken, cpu, load, tasks_only);
    free(flexible.items);
}

static int64_t load_end_ns(const Simulation *simulation, const Load *load)
{
    return load->runs_ns < 0 ? INT64_MAX : simulation->began_ns + load->runs_ns;
}

static void run_cpu(const Stretch *stretch, int cpu)
{
    Load rest = {.cgroup = "/", .pid = -1, .share = 1};
    ARRAY_FOREACH (load, stretch->simulation->scenario->loads)
        if (cpuset_has(&load->cpus, cpu) && stretch->from_ns < load_end_ns(stretch->simulation, load)) {
            run_load(stretch, cpu, load, /* tasks_only */ false);
            rest.share -= load->share;
        }
    if (rest.share > 0)
        run_load(stretch, cpu, &rest, /* tasks_only */ false);
}

static bool task_is_accounted_for(const Simulation *simulation, Counter **leader)
{
    ARRAY_FOREACH (load, simulation->scenario->loads)
        if (load->pid == (*leader)->pid)
            return true;
    for (Counter **earlier = simulation->leaders.items; earlier < leader; earlier++)
        if ((*earlier)->pid == (*leader)->pid)
            return true;
    return false;
}

/* A living task that no load describes runs all the time on the first CPU. The daemon runs wherever it probes. */
static void run_other_tasks(const Stretch *stretch)
{
    const Simulation *simulation = stretch->simulation;
    ARRAY_FOREACH (leader, simulation->leaders) {
        pid_t pid = (*leader)->pid;
        if (pid < 0 || task_is_accounted_for(simulation, leader) || (pid > 0 && kill(pid, 0) < 0))
            continue;
        CpuSet cpus = simulation->scenario->online;
        if (pid == 0 && stretch->pmu)
            cpuset_intersect(&cpus, &stretch->pmu->cpus);
        int cpu = (*leader)->cpu >= 0 ? (*leader)->cpu : cpuset_next(&cpus, 0);
        run_load(stretch, cpu, &(Load){.cgroup = "/", .pid = pid, .share = 1}, /* tasks_only */ true);
    }
}

static bool pmu_is_used(const Simulation *simulation, const SimPmu *pmu)
{
    ARRAY_FOREACH (leader, simulation->leaders)
        if (group_hardware(simulation->scenario, *leader) == pmu)
            return true;
    return false;
}

static void run_pmu(const Simulation *simulation, const SimPmu *pmu, int64_t now_ns)
{
    if (!pmu_is_used(simulation, pmu))
        return;
    Stretch stretch = {simulation, pmu, .from_ns = simulation->counted_ns, .until_ns = now_ns, .turn_ns = NS_PER_S};
    if (pmu) {
        int64_t ms = sysroot_read_number(0, PMU_DIRECTORY "/%s/perf_event_mux_interval_ms", pmu->name);
        stretch.turn_ns = MAX(ms, 1) * NS_PER_MS;
        stretch.taken.general = pmu->held;
        if (pmu->kind == PMU_CORE && sysroot_read_number(0, "/proc/sys/kernel/nmi_watchdog"))
            take_counter(&stretch.taken, pmu, sim_pmu_generic(pmu, PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES));
    }
    /* An uncore unit keeps counting when the CPU that names it is offline. */
    CPUSET_FOREACH (cpu, pmu && pmu->kind == PMU_UNCORE ? &pmu->cpus : &simulation->scenario->online)
        run_cpu(&stretch, cpu);
    run_other_tasks(&stretch);
}

void schedule_advance(Simulation *simulation, int64_t now_ns)
{
    ARRAY_FOREACH (load, simulation->scenario->loads)
        if (load_end_ns(simulation, load) < now_ns)
            schedule_advance(simulation, load_end_ns(simulation, load));
    if (now_ns <= simulation->counted_ns)
        return;
    run_pmu(simulation, NULL, now_ns);
    ARRAY_FOREACH (pmu, simulation->scenario->pmus)
        run_pmu(simulation, pmu, now_ns);
    simulation->counted_ns = now_ns;
}
