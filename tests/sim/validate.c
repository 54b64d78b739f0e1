#include "tests/sim/validate.h"

#include <signal.h>
#include <sys/stat.h>

#include "lib/text.h"
#include "tests/sim/schedule.h"

#define SLOTS_CONFIG 0x400

static int find_cgroup(const Scenario *scenario, Counter *counter)
{
    struct stat status;
    if (counter->cpu < 0)
        return -EINVAL;
    if (fstat(counter->pid, &status) < 0 || !S_ISDIR(status.st_mode))
        return -EBADF;
    SCOPED(free) char *link = xasprintf("/proc/self/fd/%d", counter->pid);
    SCOPED(free) char *path = realpath(link, NULL);
    if (!path)
        return -ENOENT;
    if (!cgroup_contains(scenario->cgroup_root, path))
        return -EBADF;
    const char *inside = path + strlen(scenario->cgroup_root);
    counter->cgroup = xstrdup(*inside ? inside : "/");
    counter->pid = -1;
    return 0;
}

static bool task_exists(const Scenario *scenario, pid_t pid)
{
    ARRAY_FOREACH (load, scenario->loads)
        if (load->pid == pid)
            return true;
    return kill(pid, 0) == 0;
}

static int check_place(const Scenario *scenario, Counter *counter, unsigned long flags)
{
    if (counter->cpu == -1 ? counter->pid == -1 : !cpuset_has(&scenario->possible, counter->cpu))
        return -EINVAL;
    if (flags & PERF_FLAG_PID_CGROUP)
        return find_cgroup(scenario, counter);
    if (counter->pid == getpid() || counter->pid == gettid())
        counter->pid = 0;
    return counter->pid > 0 && !task_exists(scenario, counter->pid) ? -ESRCH : 0;
}

static const SimPmu *find_default_core(const Scenario *scenario, int cpu)
{
    ARRAY_FOREACH (pmu, scenario->pmus)
        if (pmu->kind == PMU_CORE &&
            (pmu->by_cpu ? cpu < 0 || cpuset_has(&pmu->cpus, cpu) : pmu->type == PERF_TYPE_RAW))
            return pmu;
    return NULL;
}

/* Also puts generic events into the PMU's own encoding. */
static const SimPmu *find_pmu(const Scenario *scenario, Counter *counter)
{
    const struct perf_event_attr *attr = &counter->attr;
    if (attr->type == PERF_TYPE_RAW)
        return find_default_core(scenario, counter->cpu);
    if (attr->type != PERF_TYPE_HARDWARE && attr->type != PERF_TYPE_HW_CACHE)
        return scenario_pmu(scenario, attr->type);

    uint32_t chosen = attr->config >> PERF_PMU_TYPE_SHIFT;
    const SimPmu *pmu = chosen ? scenario_pmu(scenario, chosen) : find_default_core(scenario, counter->cpu);
    if (!pmu || (chosen && !pmu->by_high_bits))
        return NULL;
    int64_t config = sim_pmu_generic(pmu, attr->type, attr->config & PERF_HW_EVENT_MASK);
    counter->config[0] = config;
    return config < 0 ? NULL : pmu;
}

static int check_event(const SimPmu *pmu, const Counter *counter)
{
    const struct perf_event_attr *attr = &counter->attr;
    if (counter->cpu >= 0 && !cpuset_has(&pmu->cpus, counter->cpu))
        return -ENOENT;
    if (pmu->valid && !configs_contain(pmu->valid, counter->config[0]))
        return pmu->type == PERF_TYPE_SOFTWARE ? -ENOENT : -EINVAL;
    if (!pmu->filters && (attr->exclude_user || attr->exclude_kernel || attr->exclude_hv || attr->exclude_idle ||
                          attr->exclude_host || attr->exclude_guest))
        return -EINVAL;
    if (pmu->kind == PMU_UNCORE && (counter->pid >= 0 || counter->cgroup))
        return -EINVAL;
    return attr->sample_period ? -EOPNOTSUPP : 0;
}

/* Any CPU of a unit's domain gives that unit, which is why opening on all of them multiplies the count. */
static int redirect_to_unit(const SimPmu *pmu, Counter *counter)
{
    ARRAY_FOREACH (domain, pmu->domains)
        if (cpuset_has(domain, counter->cpu)) {
            counter->cpu = cpuset_next(domain, 0);
            return 0;
        }
    return -ENODEV;
}

static int check_group(const Scenario *scenario, const SimPmu *pmu, const Counter *counter)
{
    const Counter *leader = counter->leader;
    if (leader && (leader->leader != leader || counter->attr.pinned || leader->cpu != counter->cpu ||
                   leader->pid != counter->pid || !text_equal(leader->cgroup, counter->cgroup) ||
                   leader->attr.inherit != counter->attr.inherit))
        return -EINVAL;
    if (pmu->kind == PMU_SOFTWARE)
        return 0;

    const SimPmu *hardware = leader ? group_hardware(scenario, leader) : NULL;
    if (hardware && hardware != pmu)
        return -EINVAL;
    if (counter_is_topdown_metric(pmu, counter) &&
        (!leader || leader->type != pmu->type || leader->config[0] != SLOTS_CONFIG || counter->config[0] >> 16))
        return -EINVAL;
    return pmu->checks_fit && !group_would_fit(pmu, leader, counter) ? -EINVAL : 0;
}

int counter_validate(const Scenario *scenario, Counter *counter, unsigned long flags)
{
    counter->config[0] = counter->attr.config;
    counter->config[1] = counter->attr.config1;
    counter->config[2] = counter->attr.config2;
    int r = check_place(scenario, counter, flags);
    if (r < 0)
        return r;

    const SimPmu *pmu = find_pmu(scenario, counter);
    if (!pmu)
        return -ENOENT;
    counter->type = pmu->type;
    counter->config[1] &= pmu->filter_mask;
    r = check_event(pmu, counter);
    if (r == 0 && pmu->kind == PMU_UNCORE)
        r = redirect_to_unit(pmu, counter);
    else if (r == 0 && counter->pid < 0 && !cpuset_has(&scenario->online, counter->cpu))
        r = -ENODEV;
    return r < 0 ? r : check_group(scenario, pmu, counter);
}
