#include "session/leases.h"

#include "lib/clock.h"
#include "lib/log.h"
#include "lib/text.h"

/* Each rotation interrupts every CPU, and the kernel's default is one for each timer tick. */
#define AUTO_MUX_MS 125

bool leases_may_free_watchdog(const DaemonContext *daemon, const SessionSpec *spec)
{
    return spec->watchdog == WATCHDOG_OFF || (spec->watchdog == WATCHDOG_AUTO && !daemon->is_private);
}

/* A software group has members of other PMUs than its leader's. */
static bool plan_uses(const Plan *plan, const Pmu *pmu)
{
    ARRAY_FOREACH (group, plan->groups) {
        if (text_equal(group->pmu, pmu->name))
            return true;
        ARRAY_FOREACH (member, group->members)
            if (pmu->kind == PMU_SOFTWARE && member->attr.type == pmu->type)
                return true;
    }
    return false;
}

/* In milliseconds, or 0 to leave it alone. */
static int wanted_mux_interval(const DaemonContext *daemon, const SessionSpec *spec, const Plan *plan, const Pmu *pmu)
{
    if (!plan_uses(plan, pmu))
        return 0;
    if (spec->mux_interval_ns > 0)
        return spec->mux_interval_ns / NS_PER_MS;
    unsigned turns = plan_turns(plan, pmu->name);
    if (daemon->is_private || turns <= 1)
        return 0;
    /* All groups should run in each interval, with one rotation to spare, since rotations are not in step with ticks.
     */
    return MAX(1, MIN(AUTO_MUX_MS, spec->interval_ns / NS_PER_MS / (turns + 1)));
}

void leases_take(const DaemonContext *daemon, const SessionSpec *spec, const Host *host, const Plan *plan,
                 Strings *notes)
{
    Error error;
    bool watchdog_off =
        spec->watchdog == WATCHDOG_OFF || (leases_may_free_watchdog(daemon, spec) && plan_wants_watchdog_counter(plan));
    if (watchdog_off) {
        log_debug("turning the NMI watchdog off, since %s",
                  spec->watchdog == WATCHDOG_OFF ? "the session asks for that" : "the events need its counter");
        int r = tunables_lease_watchdog_off(daemon->tunables, spec, &error);
        if (r < 0)
            strings_add_unique(notes, "the NMI watchdog is left as it is, so it may keep a counter: %s", error.message);
    } else if (plan_wants_watchdog_counter(plan)) {
        log_debug("the NMI watchdog keeps a counter that the events could use, since %s",
                  spec->watchdog == WATCHDOG_KEEP ? "the session asks for that"
                                                  : "a private pmud changes no tunable unasked");
    }

    /* For cgroups and processes the interval is never lengthened: a job shorter than one rotation would get no count
     * for most events. */
    bool counts_tasks = spec_has_cgroups(&spec->collect) || spec->collect.pids.count > 0;
    bool refused = false;
    ARRAY_FOREACH (pmu, host->pmus) {
        int milliseconds = wanted_mux_interval(daemon, spec, plan, pmu);
        bool may_lengthen = spec->mux_interval_ns > 0 || !counts_tasks || pmu->kind == PMU_UNCORE;
        if (milliseconds == 0)
            continue;
        log_debug("%s should rotate its groups every %d ms%s: %u take turns", pmu->name, milliseconds,
                  may_lengthen ? "" : " or sooner", plan_turns(plan, pmu->name));
        int r = tunables_lease_mux(daemon->tunables, spec, pmu->name, milliseconds, may_lengthen, &error);
        refused |= r < 0;
    }
    if (refused)
        strings_add_unique(notes, "the mux interval is left as it is: %s", error.message);
}

void leases_release(const DaemonContext *daemon, const SessionSpec *spec)
{
    tunables_release(daemon->tunables, spec);
}
