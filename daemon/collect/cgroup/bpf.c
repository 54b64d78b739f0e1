/* The cheap backend: one set of counters on each CPU, which the watcher's hook shares out among the cgroups. */
#include "collect/cgroup/backend.h"
#include "collect/cgroup/read_budget.h"
#include "collect/counters.h"
#include "lib/clock.h"
#include "lib/log.h"
#include "lib/text.h"

#define NO_TIMES (-1)
#define NOT_ON_CPU (-2)

/* One of the plan's events that cgroups have. The hook times cgroups and counts their switches itself, so the clocks
 * and context-switches have a word below ROW_COUNTERS, and no counter is read for them. */
typedef struct {
    size_t event, word;
    bool with_times; /* On some CPU it brings the times of a group that can be multiplexed. */
} RowEvent;

typedef struct {
    bool counting;
    bool broken;        /* It must be stopped, and started again if it is online. */
    bool late;          /* It was started after this interval began. */
    Counters *counters; /* NULL if the hook reads none. */
    /* For each RowEvent: the word of its group's enabled time, which the running time follows; NO_TIMES if it is never
     * multiplexed; or NOT_ON_CPU. */
    int *time_words;
    Tally *whole; /* Where the hook cannot read times: what the CPU as a whole counted in this interval. */
} BpfCpu;

typedef struct {
    CgroupBackend backend;
    SourceContext *context;
    CountedSet *set;
    ARRAY(RowEvent) events;
    size_t row_words;
    bool reads_counters, lacks_times;
    ReadBudget budget;
    ARRAY(BpfCpu) cpus; /* By number. */

    HookCpus totals;
    HookCounts fetched;
    bool incomplete; /* Counts of this interval were lost. */

    /* One CPU's rows for the counted cgroups, each with its descendants. CountedCgroup.cpu_sum counts from 1. */
    CountedList summed;
    ARRAY(uint64_t) sums;
} BpfBackend;

static void add_to_sum(BpfBackend *bpf, CountedCgroup *cgroup, const uint64_t *row)
{
    if (cgroup->cpu_sum == 0) {
        ARRAY_PUSH(bpf->summed, cgroup);
        cgroup->cpu_sum = bpf->summed.count;
        ARRAY_RESERVE(bpf->sums, bpf->summed.count * bpf->row_words);
        memset(bpf->sums.items + (cgroup->cpu_sum - 1) * bpf->row_words, 0, bpf->row_words * sizeof(uint64_t));
    }
    uint64_t *sum = bpf->sums.items + (cgroup->cpu_sum - 1) * bpf->row_words;
    for (size_t word = 0; word < bpf->row_words; word++)
        sum[word] += row[word];
}

/* Without the kernel's times, a clock that is a member of the group gives its running time, and the hook's own clock
 * the enabled time. The two never agree to the nanosecond, so the group itself says whether it was multiplexed at all.
 */
static void tally_event(const BpfCpu *cpu, const RowEvent *event, int times, const uint64_t *sum, Tally *tally)
{
    uint64_t enabled_ns = sum[ROW_RUN_NS], running_ns = enabled_ns;
    if (times != NO_TIMES && !cpu->whole) {
        enabled_ns = sum[times];
        running_ns = sum[times + 1];
    } else if (times != NO_TIMES && cpu->whole[event->event].running_ns < cpu->whole[event->event].enabled_ns) {
        running_ns = sum[times + 1];
    }
    tally_add(tally, sum[event->word], enabled_ns, running_ns);
}

/* `tallies` has one for each event of the plan. */
static void tally_events(const BpfBackend *bpf, int number, const uint64_t *sum, Tally *tallies)
{
    const BpfCpu *cpu = &bpf->cpus.items[number];
    for (size_t i = 0; i < bpf->events.count; i++) {
        const RowEvent *event = &bpf->events.items[i];
        if (cpu->time_words[i] == NOT_ON_CPU)
            continue;
        if (bpf->budget.skipped && read_budget_limits(&bpf->budget, event->event))
            tallies[event->event].missing = true;
        else
            tally_event(cpu, event, cpu->time_words[i], sum, &tallies[event->event]);
    }
}

/* A parent is scaled from its own sums, as the kernel's cgroup events are: its children may each have run too briefly
 * to get a multiplexed counter. */
static void tally_sum(BpfBackend *bpf, CountedCgroup *cgroup, int number)
{
    const uint64_t *sum = bpf->sums.items + (cgroup->cpu_sum - 1) * bpf->row_words;
    cgroup->cpu_sum = 0;
    CgroupUsage *usage = counted_set_usage(bpf->set, cgroup);
    if (sum[ROW_RUN_NS] == 0)
        return; /* Its tasks only woke. */
    tally_events(bpf, number, sum, usage->tallies);
    tally_add(&usage->execs, sum[ROW_EXECS], 0, 0);
    tally_add(&usage->forks, sum[ROW_FORKS], 0, 0);
    usage_add_cpu(usage, number);
}

static void tally_cpu(BpfBackend *bpf, int cpu)
{
    const CpuRows *rows = &bpf->fetched.cpus.items[cpu];
    for (size_t i = 0; i < rows->cgroups.count; i++) {
        const uint64_t *row = rows->words.items + i * bpf->row_words;
        CountedCgroup *cgroup = counted_set_nearest(bpf->set, rows->cgroups.items[i]);
        if (cgroup && cgroup->node == rows->cgroups.items[i])
            tally_add(&counted_set_usage(bpf->set, cgroup)->own, row[ROW_RUN_NS], row[ROW_RUN_NS], row[ROW_RUN_NS]);
        for (; cgroup; cgroup = counted_set_parent(bpf->set, cgroup))
            add_to_sum(bpf, cgroup, row);
    }
    ARRAY_FOREACH (cgroup, bpf->summed)
        tally_sum(bpf, *cgroup, cpu);
    bpf->summed.count = 0;
}

static void add_activity(const BpfBackend *bpf, int cpu, const ProcessRow *row, const uint64_t *words)
{
    const HookSlot *slot = &row->slot;
    TaskActivity activity = {
        .id = {row->cgroup, row->named, .pid = (pid_t)slot->owner.pid,
               .start_ticks = ticks_from_ns(slot->owner.start_ns)},
        .start_ns = slot->owner.start_ns,
        .seen_ns = (int64_t)slot->charged_ns,
        .end = slot->owner.end,
        .described = slot->owner.described,
        .parent = (pid_t)slot->parent,
        .uid = slot->uid,
    };
    memcpy(activity.id.name, slot->owner.name, HOOK_NAME_BYTES);
    Tally *tallies = activities_add(bpf->backend.activities, activity);
    tally_add(&tallies[TASK_CPU_NS], words[ROW_RUN_NS], words[ROW_RUN_NS], words[ROW_RUN_NS]);
    tally_add(&tallies[TASK_WAIT_US], us_from_ns(words[ROW_WAIT_NS]), 0, 0);
    tally_add(&tallies[TASK_READ], slot->read_bytes, 0, 0);
    tally_add(&tallies[TASK_WRITTEN], slot->written_bytes, 0, 0);
    tally_add(&tallies[TASK_EXECS], words[ROW_EXECS], 0, 0);
    tally_add(&tallies[TASK_FORKS], words[ROW_FORKS], 0, 0);
    tally_events(bpf, cpu, words, tallies + TASK_EVENTS);
}

static void add_to_timeline(SourceContext *context, const OomKill *kill)
{
    SCOPED(free)
    char *text =
        xasprintf("%s (pid %d) in %s was killed for lack of memory", kill->name, kill->pid, kill->cgroup->path);
    json_t *details = json_pack("{s:o s:o s:i s:I}", "cgroup", json_text(kill->cgroup->path), "command",
                                json_text(kill->name), "pid", kill->pid, "uid", (json_int_t)kill->uid);
    ARRAY_PUSH(context->oom_kills, (TimelineEntry){kill->wall_ns, kill->monotonic_ns, text_utf8(text), details});
}

static void tally_oom_kill(BpfBackend *bpf, const OomKill *kill)
{
    CountedCgroup *cgroup = counted_set_nearest(bpf->set, kill->cgroup);
    if (cgroup)
        add_to_timeline(bpf->context, kill);
    for (; cgroup; cgroup = counted_set_parent(bpf->set, cgroup))
        tally_add(&counted_set_usage(bpf->set, cgroup)->oom_kills, 1, 0, 0);
}

static bool bpf_read(CgroupBackend *backend)
{
    BpfBackend *bpf = (BpfBackend *)backend;
    for (size_t cpu = 0; cpu < bpf->fetched.cpus.count; cpu++) {
        tally_cpu(bpf, cpu);
        const ProcessRows *processes = &bpf->fetched.cpus.items[cpu].processes;
        for (size_t i = 0; i < processes->rows.count; i++)
            add_activity(bpf, cpu, &processes->rows.items[i], processes->words.items + i * bpf->row_words);
    }
    ARRAY_FOREACH (kill, bpf->fetched.oom_kills)
        tally_oom_kill(bpf, kill);
    if (backend->waits)
        *backend->waits = EXCHANGE(bpf->fetched.waits, (WaitRows){0});
    hook_counts_done(&bpf->fetched);
    bpf->fetched = (HookCounts){0};
    return !EXCHANGE(bpf->incomplete, false);
}

static void note_losses(BpfBackend *bpf)
{
    const HookCounts *counts = &bpf->fetched;
    bpf->incomplete |= counts->overflowed || counts->notices_lost || counts->read_failed;
    if (counts->overflowed)
        strings_add_unique(bpf->context->notes,
                           "the BPF map was full: more cgroups ran on one CPU than it holds before "
                           "pmud could empty it, so the counts of that interval are partial");
    if (counts->notices_lost)
        strings_add_unique(bpf->context->notes, "cgroups were made and removed faster than pmud could follow, so some "
                                                "are missing and the counts of that interval are partial");
}

/* Counters stop for good when their CPU goes offline, however briefly. Reading them shows that, and tells their other
 * holders too. */
static bool counters_work(const BpfBackend *bpf, BpfCpu *cpu)
{
    if (!cpu->counters || (!cpu->whole && !bpf->fetched.hotplug))
        return true;
    SCOPED(free) Tally *unused = cpu->whole ? NULL : xcalloc(bpf->set->event_count, sizeof(Tally));
    if (cpu->whole)
        memset(cpu->whole, 0, bpf->set->event_count * sizeof(Tally));
    return counters_read(cpu->counters, cpu->whole ?: unused) != COUNTERS_BROKEN;
}

static void check_cpus(BpfBackend *bpf)
{
    CpuSet wanted = cgroup_counted_cpus(bpf->context);
    for (size_t number = 0; number < bpf->cpus.count; number++) {
        BpfCpu *cpu = &bpf->cpus.items[number];
        if (cpu->counting)
            cpu->broken |= !counters_work(bpf, cpu) || cpuset_has(&bpf->fetched.unread, number);
        else
            cpu->broken = cpuset_has(&wanted, number);
        bpf->incomplete |= cpu->broken;
    }
}

static void tally_cpu_totals(BpfBackend *bpf)
{
    for (size_t number = 0; number < bpf->cpus.count; number++) {
        const BpfCpu *cpu = &bpf->cpus.items[number];
        Tally empty = {.missing = !cpu->counting || cpu->broken || cpu->late || bpf->fetched.overflowed};
        HookCpuTallies *tallies = &bpf->totals.cpus.items[number];
        *tallies = (HookCpuTallies){empty, empty};
        if (cpu->counting && !cpuset_has(&bpf->fetched.unread, number)) {
            tally_add(&tallies->switches, bpf->fetched.cpus.items[number].switches, 1, 1);
            tally_add(&tallies->wait_us, us_from_ns(bpf->fetched.cpus.items[number].waited_ns), 1, 1);
        }
        bpf->cpus.items[number].late = false;
    }
}

static void bpf_fetch(CgroupBackend *backend, Busiest *busiest)
{
    BpfBackend *bpf = (BpfBackend *)backend;
    bpf->fetched = read_budget_take_counts(&bpf->budget, backend->subscription);
    note_losses(bpf);
    check_cpus(bpf);
    tally_cpu_totals(bpf);
    ARRAY_FOREACH (rows, bpf->fetched.cpus)
        for (size_t i = 0; busiest && i < rows->cgroups.count; i++)
            busiest_add_run(busiest, rows->cgroups.items[i], rows->words.items[i * bpf->row_words + ROW_RUN_NS]);
}

static const EventGroup *group_of(const Plan *plan, size_t event, int cpu)
{
    ARRAY_FOREACH (group, plan->groups)
        ARRAY_FOREACH (member, group->members)
            if (member->event == event && cpuset_has(&group->cpus, cpu))
                return group;
    return NULL;
}

/* A group's times are read with the first of its members that cgroups have. */
static RowEvent *first_member(const BpfBackend *bpf, const EventGroup *group)
{
    ARRAY_FOREACH (member, group->members)
        ARRAY_FOREACH (event, bpf->events)
            if (event->event == member->event)
                return event;
    return NULL;
}

static void stop_cpu(BpfBackend *bpf, int number)
{
    BpfCpu *cpu = &bpf->cpus.items[number];
    if (cpu->counting)
        subscription_stop_cpu(bpf->backend.subscription, number);
    counters_close(cpu->counters);
    free(cpu->time_words);
    free(cpu->whole);
    *cpu = (BpfCpu){0};
}

typedef ARRAY(HookCounter) HookCounters;

/* Adds what the hook must read for the event on this CPU. Returns the event's entry of time_words. */
static int place_event(BpfBackend *bpf, int number, const RowEvent *event, HookCounters *reads)
{
    BpfCpu *cpu = &bpf->cpus.items[number];
    const EventGroup *group = group_of(bpf->context->plan, event->event, number);
    if (!group)
        return NOT_ON_CPU;
    if (event->word < ROW_COUNTERS)
        return NO_TIMES;
    const RowEvent *first = group->kind == PMU_CORE ? first_member(bpf, group) : NULL;
    bool with_times = event == first && !bpf->lacks_times;
    ARRAY_PUSH(*reads, (HookCounter){.fd = counters_fd(cpu->counters, event->event),
                                     .with_times = with_times,
                                     .occasional = plan_event_is_occasional(bpf->context->plan, event->event),
                                     .slow = read_budget_limits(&bpf->budget, event->event),
                                     .row_word = event->word});
    if (event == first && bpf->lacks_times) {
        ARRAY_PUSH(*reads,
                   (HookCounter){.fd = counters_clock_fd(cpu->counters, event->event), .row_word = event->word + 2});
        cpu->whole = cpu->whole ?: xcalloc(bpf->set->event_count, sizeof(Tally));
    }
    return first ? (int)first->word + 1 : NO_TIMES;
}

static int start_cpu(BpfBackend *bpf, int number, Error *error)
{
    BpfCpu *cpu = &bpf->cpus.items[number];
    CounterPlace place = {.cpu = number, .cgroup_fd = -1};
    int r = bpf->reads_counters ? counters_open(bpf->totals.other_events, place, &cpu->counters, error) : 0;
    if (r < 0)
        return r;
    HookCounters reads = {0};
    cpu->time_words = xcalloc(bpf->events.count + 1, sizeof(int));
    for (size_t i = 0; i < bpf->events.count; i++)
        cpu->time_words[i] = place_event(bpf, number, &bpf->events.items[i], &reads);
    r = subscription_start_cpu(bpf->backend.subscription, number, reads.items, reads.count, error);
    free(reads.items);
    cpu->counting = r == 0;
    if (r < 0)
        stop_cpu(bpf, number);
    return r;
}

static void bpf_maintain(CgroupBackend *backend, int64_t deadline_ns __attribute__((unused)))
{
    BpfBackend *bpf = (BpfBackend *)backend;
    for (size_t cpu = 0; cpu < bpf->cpus.count; cpu++) {
        if (!bpf->cpus.items[cpu].broken)
            continue;
        stop_cpu(bpf, cpu);
        CpuSet wanted = cgroup_counted_cpus(bpf->context);
        if (!cpuset_has(&wanted, cpu))
            continue;
        bpf->incomplete = true;
        Error error;
        if (start_cpu(bpf, cpu, &error) < 0)
            log_debug("cgroups are not yet counted on CPU %zu: %s", cpu, error.message);
        bpf->cpus.items[cpu].late = true;
    }
}

static void bpf_free(CgroupBackend *backend)
{
    BpfBackend *bpf = (BpfBackend *)backend;
    for (size_t cpu = 0; cpu < bpf->cpus.count; cpu++)
        stop_cpu(bpf, cpu);
    subscription_free(backend->subscription);
    bpf->context->hook_cpus = NULL;
    plan_free_subset(bpf->totals.other_events);
    free(bpf->totals.cpus.items);
    free(bpf->cpus.items);
    free(bpf->events.items);
    free(bpf->summed.items);
    free(bpf->sums.items);
    free(bpf);
}
DEFINE_SCOPED(CgroupBackend, bpf_free)

static int lay_out_rows(BpfBackend *bpf, Error *error)
{
    const Plan *plan = bpf->context->plan;
    ColumnSet columns = counters_columns(plan, -1);
    for (size_t event = 0; event < plan->events.count; event++)
        if (columns_have(&columns, event))
            ARRAY_PUSH(bpf->events, (RowEvent){.event = event});
    ARRAY_FOREACH (group, plan->groups) {
        RowEvent *first = group->kind == PMU_CORE ? first_member(bpf, group) : NULL;
        if (first && group->topdown)
            return error_set(error, -EOPNOTSUPP, "BPF cannot read top-down events that 'slots' leads");
        if (first)
            first->with_times = true;
    }
    bpf->row_words = ROW_COUNTERS;
    ARRAY_FOREACH (event, bpf->events) {
        if (plan_event_is_clock(plan, event->event)) {
            event->word = ROW_RUN_NS;
        } else if (plan_event_is_switches(plan, event->event)) {
            event->word = ROW_SWITCHES;
        } else {
            event->word = bpf->row_words;
            bpf->row_words += event->with_times ? 3 : 1;
        }
    }
    bpf->reads_counters = bpf->row_words > ROW_COUNTERS;
    return 0;
}

int bpf_backend_new(SourceContext *context, CountedSet *set, CgroupList *existing, CgroupBackend **ret, Error *error)
{
    BpfBackend *bpf = xcalloc(1, sizeof(*bpf));
    SCOPED(bpf_free) CgroupBackend *backend = &bpf->backend;
    *backend = (CgroupBackend){.read = bpf_read, .maintain = bpf_maintain, .free = bpf_free, .fetch = bpf_fetch};
    bpf->context = context;
    bpf->set = set;
    bpf->budget = read_budget_make(context);
    bpf->totals.other_events = plan_without_switches(context->plan);
    int r = lay_out_rows(bpf, error);
    if (r < 0)
        return r;

    SCOPED(cgroup_list_done) CgroupList found = {0};
    WatchRequest request = {.level = WATCH_COUNTS,
                            .cpus = cgroup_cpu_limit(context),
                            .row_words = bpf->row_words,
                            .processes = context->spec->processes};
    r = watcher_subscribe(&request, &found, &backend->subscription, error);
    if (r < 0)
        return r;
    bpf->lacks_times = hook_lacks_times();
    bpf->totals.has_waits = subscription_counts_waits(backend->subscription);
    while (bpf->cpus.count < request.cpus) {
        ARRAY_PUSH(bpf->cpus, (BpfCpu){0});
        ARRAY_PUSH(bpf->totals.cpus, (HookCpuTallies){0});
    }
    CpuSet cpus = cgroup_counted_cpus(context);
    CPUSET_FOREACH (cpu, &cpus) {
        r = start_cpu(bpf, cpu, error);
        if (r < 0 && r != -ENODEV)
            return r;
    }
    context->hook_cpus = &bpf->totals;
    *existing = EXCHANGE(found, (CgroupList){0});
    *ret = STEAL(backend);
    return 0;
}
