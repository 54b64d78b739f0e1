#include "events/doctor_checks.h"

#include <stdarg.h>

#include "events/candidate.h"
#include "events/libpfm.h"
#include "events/resolve.h"
#include "events/tracepoints.h"
#include "lib/text.h"

void check_add(json_t *checks, const char *name, CheckStatus status, const char *format, ...)
{
    static const char *const status_names[] = {"ok", "limited", "missing"};
    char finding[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(finding, sizeof(finding), format, arguments);
    va_end(arguments);

    char *remedy = NULL;
    for (char *next = finding; (next = strstr(next, "; ")); next++)
        remedy = next;
    if (remedy)
        *remedy = '\0';
    json_array_append_new(checks, json_pack("{ss ss so so}", "name", name, "status", status_names[status], "finding",
                                            json_text(finding), "remedy", json_text(remedy ? remedy + 2 : NULL)));
}

/* Lists those of the events that count, and gives the reason for the first that does not. */
static void check_events(const EventChecker *checker, json_t *checks, const char *name, const char *events)
{
    SCOPED(strings_done) Strings names = {0};
    SCOPED(strings_done) Strings working = {0};
    SCOPED(strings_done) Strings lacking = {0};
    SCOPED(free) char *why = NULL;
    strings_split(&names, events, " ");
    ARRAY_FOREACH (event, names) {
        SCOPED(candidate_done) Candidate candidate = {0};
        Error error;
        int r = candidate_check_text(checker, *event, &candidate, &error);
        const char *reason = r < 0 ? error.message : candidate.definition.absent;
        strings_add(reason ? &lacking : &working, reason ? *event : candidate.name);
        why = why ?: xstrdup(reason);
    }
    SCOPED(free) char *works = strings_join(&working, ", "), *lacks = strings_join(&lacking, ", ");
    if (!why)
        check_add(checks, name, CHECK_OK, "%s", works);
    else if (working.count > 0)
        check_add(checks, name, CHECK_LIMITED, "%s, but not %s: %s", works, lacks, why);
    else
        check_add(checks, name, CHECK_MISSING, "%s", why);
}

static void check_rights(const EventChecker *checker, json_t *checks)
{
    if (!checker->prober.as_task && checker->rights == RIGHTS_ALL) {
        check_add(checks, "rights", CHECK_OK, "CPUs, cgroups and processes can be counted, in user and kernel mode");
        return;
    }
    SCOPED(free) char *why = probe_why_denied(/* as_task */ checker->rights != RIGHTS_ALL);
    if (checker->rights == RIGHTS_NONE)
        check_add(checks, "rights", CHECK_MISSING, "nothing can be counted: %s", why);
    else
        check_add(checks, "rights", CHECK_LIMITED, "only this user's processes can be counted%s: %s",
                  checker->rights == RIGHTS_USER_MODE ? ", in user mode" : "", why);
}

static void check_counters(const Pmu *pmu, CounterNumbers numbers, json_t *checks)
{
    SCOPED(free) char *cpus = cpuset_format(&pmu->cpus);
    SCOPED(free)
    char *has = xasprintf("%s has %u counters (%u general, %u fixed) on each of CPUs %s", pmu->name,
                          numbers.total + numbers.fixed, numbers.total, numbers.fixed, cpus);
    unsigned held = numbers.total - numbers.available;
    if (numbers.total == 0)
        check_add(checks, "counters", CHECK_MISSING, "no event would open on %s; see 'rights' and 'hardware'",
                  pmu->name);
    else if (held == 0)
        check_add(checks, "counters", CHECK_OK, "%s, and every general one is free", has);
    else if (held == 1 && nmi_watchdog_is_on())
        check_add(checks, "counters", CHECK_OK, "%s, and one is pinned, probably by the NMI watchdog", has);
    else
        check_add(checks, "counters", CHECK_LIMITED, "%s, and others have pinned %u; stop the programs under 'holders'",
                  has, held);
}

static void check_read_cost(const EventChecker *checker, json_t *checks)
{
    SCOPED(candidate_done) Candidate cycles = {0};
    if (candidate_check_text(checker, "cycles:u", &cycles, &(Error){0}) < 0 || cycles.definition.absent)
        return;
    long long ns = probe_read_ns(&checker->prober, &cycles.definition.encodings.items[0]);
    if (ns >= MIN_SLOW_READ_NS)
        check_add(checks, "counter-reads", CHECK_LIMITED,
                  "reading a counter takes %lld ns, so standing sessions count cgroups' hardware events only as often "
                  "as their budget allows; for every interval, use 'pmuctl start'",
                  ns);
    else if (ns >= 0)
        check_add(checks, "counter-reads", CHECK_OK, "reading a counter takes %lld ns", ns);
}

static json_t *describe_family(const Host *host, const Pmu *first, CounterNumbers numbers)
{
    static const char *const kind_names[] = {"software", "core", "uncore"};
    CpuSet cpus = first->cpus;
    int boxes = 0;
    ARRAY_FOREACH (pmu, host->pmus)
        if (pmu == first || (first->kind != PMU_CORE && pmus_same_family(pmu, first))) {
            cpuset_unite(&cpus, &pmu->cpus);
            boxes++;
        }
    SCOPED(free) char *name = first->kind == PMU_CORE ? xstrdup(first->name) : pmu_family(first);
    SCOPED(free) char *cpu_list = cpuset_format(&cpus);
    return json_pack("{so ss si ss so? so?}", "name", json_text(name), "kind", kind_names[first->kind], "boxes", boxes,
                     "cpus", cpu_list, "counters", numbers.total ? json_integer(numbers.total) : NULL, "free_counters",
                     numbers.total ? json_integer(numbers.available) : NULL);
}

static void check_pmus(const EventChecker *checker, json_t *checks, json_t *pmus)
{
    const Host *host = checker->prober.host;
    SCOPED(strings_done) Strings uncore = {0};
    ARRAY_FOREACH (pmu, host->pmus) {
        const Pmu *first = host->pmus.items;
        while (!pmus_same_family(first, pmu))
            first++;
        if (first != pmu && pmu->kind != PMU_CORE)
            continue;
        CounterNumbers numbers = {0};
        if (pmu->kind == PMU_CORE) {
            numbers = probe_counters(&checker->prober, pmu);
            check_counters(pmu, numbers, checks);
        }
        json_t *family = describe_family(host, pmu, numbers);
        json_array_append_new(pmus, family);
        json_int_t boxes = json_get_integer(family, "boxes");
        if (pmu->kind == PMU_UNCORE)
            strings_add_unique(&uncore, "%s x %lld", json_get_string(family, "name"), boxes);
    }

    SCOPED(free) char *list = strings_join(&uncore, ", ");
    const char *typical = text_after(host->cpuid, "GenuineIntel") ? "uncore_imc"
                          : cpuid_is_arm(host->cpuid)             ? "arm_cmn"
                                                                  : "amd_df";
    if (uncore.count == 0)
        check_add(checks, "uncore", CHECK_MISSING, "there is no PMU for memory or shared caches: %s",
                  why_no_pmu(host, typical));
    else if (checker->prober.as_task)
        check_add(checks, "uncore", CHECK_MISSING, "%s need the right to count whole CPUs; run as root", list);
    else
        check_add(checks, "uncore", CHECK_OK, "%s", list);
}

static void count_name(void *count, const char *name, const char *description)
{
    (void)name;
    (void)description;
    ++*(size_t *)count;
}

static void check_names(EventCatalog *catalog, const Host *host, json_t *checks)
{
    int folder = event_catalog_tracepoints(catalog);
    SCOPED(strings_done) Strings tracepoints = {0};
    tracepoints_match(folder, "*:*", &tracepoints);
    if (folder < 0)
        check_add(checks, "tracepoints", CHECK_MISSING, TRACEFS_UNREADABLE, strerror(-folder));
    else
        check_add(checks, "tracepoints", CHECK_OK, "%zu tracepoints", tracepoints.count);

    const EventTable *table = event_catalog_table(catalog, host->cpuid);
    if (table->events.count > 0)
        check_add(checks, "event-tables", CHECK_OK, "%zu events from %s", table->by_name.count, table->folder);
    ARRAY_FOREACH (problem, table->problems)
        check_add(checks, "event-tables", table->events.count > 0 ? CHECK_LIMITED : CHECK_MISSING, "%s", *problem);

    size_t count = 0;
    libpfm_visit(host, count_name, &count);
    libpfm_unload();
    if (count > 0)
        check_add(checks, "libpfm4", CHECK_OK, "%zu names for this CPU", count);
    else
        check_add(checks, "libpfm4", CHECK_MISSING, "libpfm4 does not know this CPU; use the event tables' names");
}

void doctor_check_events(EventCatalog *catalog, const Host *host, json_t *checks, json_t *pmus)
{
    EventChecker checker = event_checker_for_listing(catalog, host);
    check_rights(&checker, checks);
    check_events(&checker, checks, "software", "task-clock page-faults context-switches cpu-migrations");
    check_events(&checker, checks, "hardware", "cycles instructions branch-misses cache-misses");
    bool has_core = pmus_count_cores(&host->pmus) > 0, intel = text_after(host->cpuid, "GenuineIntel");
    if (has_core && intel)
        check_events(&checker, checks, "ref-cycles", "ref-cycles");
    /* Other CPUs derive top-down from ordinary events, as `pmuctl metrics` shows. */
    SCOPED(definition_done) Definition old_topdown = {0};
    event_resolve_text(/* catalog */ NULL, host, "topdown-total-slots", &old_topdown);
    if (has_core && intel)
        check_events(&checker, checks, "topdown", old_topdown.absent ? "topdown-retiring" : "topdown-total-slots");
    check_pmus(&checker, checks, pmus);
    check_read_cost(&checker, checks);
    if (!cpuid_is_arm(host->cpuid)) {
        check_events(&checker, checks, "msr", "msr/tsc/ msr/aperf/ msr/mperf/");
        check_events(&checker, checks, "power", intel ? "power/energy-pkg/ power/energy-ram/" : "power/energy-pkg/");
    }
    if (intel)
        check_events(&checker, checks, "sleep-states", "cstate_core/c6-residency/ cstate_pkg/c6-residency/");
    check_names(catalog, host, checks);
}
