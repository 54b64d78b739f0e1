#include "events/candidate.h"

#include "events/names.h"
#include "events/pmu_selftest.h"
#include "lib/log.h"

EventChecker event_checker_make(EventCatalog *catalog, const Host *host, PlannerOptions options)
{
    EventChecker checker = {.prober = {catalog, host, .as_task = options.tasks_only}, .options = options};
    checker.prober.yielding = options.tasks_only && !options.reserves_hardware;
    checker.rights = probe_rights(&checker.prober);
    return checker;
}

EventChecker event_checker_for_listing(EventCatalog *catalog, const Host *host)
{
    /* The names come from the machine and not from a caller, so privileged events are allowed. */
    PlannerOptions options = {.machine = true, .privileged = true};
    EventChecker checker = event_checker_make(catalog, host, options);
    options.tasks_only = true;
    if (checker.rights == RIGHTS_NONE)
        checker = event_checker_make(catalog, host, options);
    checker.prober.uncached = true;
    checker.prober.yielding = false;
    return checker;
}

const Pmu *candidate_pmu(const Candidate *candidate)
{
    return candidate->definition.absent ? NULL : &candidate->definition.encodings.items[0].pmu;
}

static void check_target(const EventChecker *checker, Candidate *candidate)
{
    const Pmu *pmu = candidate_pmu(candidate);
    if (checker->options.machine || (pmu->kind != PMU_UNCORE && !candidate->definition.core_wide))
        return;
    definition_set_absent(&candidate->definition,
                          "it counts %s, which cannot be divided among cgroups or processes; add --system",
                          pmu->kind == PMU_UNCORE ? "hardware that all tasks share" : "both threads of a core");
}

static void check_rights(const EventChecker *checker, Candidate *candidate)
{
    Definition *definition = &candidate->definition;
    const struct perf_event_attr *first = &definition->encodings.items[0].attr;
    if (checker->rights == RIGHTS_ALL || (checker->rights == RIGHTS_USER_MODE && first->exclude_kernel))
        return;
    /* If the user gave modifiers for the modes, do not fall back to user mode. */
    bool modes_named = first->exclude_user || first->exclude_hv;
    if (checker->rights == RIGHTS_NONE || definition->kernel_only || modes_named ||
        candidate_pmu(candidate)->kind == PMU_UNCORE) {
        SCOPED(free)
        char *why = probe_why_denied(checker->prober.as_task && candidate_pmu(candidate)->kind != PMU_UNCORE);
        definition_set_absent(definition, "%s%s", checker->rights == RIGHTS_NONE ? "" : "it counts in the kernel, and ",
                              why);
        return;
    }
    ARRAY_FOREACH (encoding, definition->encodings)
        modifiers_apply("u", &encoding->attr);
    candidate->user_only = !definition->clock;
    if (candidate->user_only)
        free(EXCHANGE(candidate->name, xasprintf("%s:u", candidate->name)));
}

static char *why_refused(const EventChecker *checker, const EventSpec *spec, const Encoding *encoding, int code)
{
    const char *pmu = encoding->pmu.name;
    if (code == -EACCES || code == -EPERM)
        return probe_why_denied(checker->prober.as_task && encoding->pmu.kind != PMU_UNCORE);
    if (code == -EBUSY)
        return xasprintf("another driver owns the counters of %s; see 'pmuctl doctor'", pmu);
    if (code == -EINVAL && *spec->modifiers && encoding->pmu.kind != PMU_CORE)
        return xasprintf("%s cannot tell modes apart; leave out the modifier '%s'", pmu, spec->modifiers);
    if (encoding->pmu.kind == PMU_CORE && (code == -ENOENT || code == -EOPNOTSUPP))
        return xasprintf("the PMU '%s' has no such event%s; see 'pmuctl events' for those that it has", pmu,
                         checker->prober.host->is_virtual ? ", or the hypervisor hides it" : "");
    return xasprintf("the kernel's %s driver refuses it (%s); see 'pmuctl events' for what counts here", pmu,
                     strerror(-code));
}

/* Probes each encoding. If an uncore box refuses the event, the whole event is unsupported, since the sum would be
 * wrong. If a type of core lacks it, only those CPUs are left out. */
static int check_opens(const EventChecker *checker, const EventSpec *spec, Candidate *candidate, Error *error)
{
    Definition *definition = &candidate->definition;
    if (definition->unprobed)
        return 0;
    SCOPED(free) char *why = NULL;
    size_t kept = 0;
    bool only_lacking = candidate_pmu(candidate)->kind == PMU_CORE;
    ARRAY_FOREACH (encoding, definition->encodings) {
        int r = probe_event(&checker->prober, encoding);
        if (r < 0 && !checker->prober.uncached) /* A listing would log thousands. */
            log_debug("probe: %s does not open on %s: %s", spec->text, encoding->pmu.name, strerror(-r));
        if (r == -EMFILE || r == -ENFILE || r == -ENOMEM)
            return error_set(error, r, "cannot try the event '%s': %s", spec->text, strerror(-r));
        only_lacking &= r == 0 || r == -ENOENT || r == -EOPNOTSUPP || r == -EINVAL;
        if (r == 0)
            definition->encodings.items[kept++] = *encoding;
        else if (!why)
            why = why_refused(checker, spec, encoding, r);
    }
    if (why && (kept == 0 || !only_lacking))
        definition_set_absent(definition, "%s", why);
    else
        definition->encodings.count = kept;
    candidate->on_some_cores = why && !definition->absent;
    return 0;
}

int candidate_check(const EventChecker *checker, const EventSpec *spec, Candidate *ret, Error *error)
{
    SCOPED(candidate_done) Candidate candidate = {.name = xstrdup(spec->label ?: spec->text), .labelled = spec->label};
    Definition *definition = &candidate.definition;
    const Prober *prober = &checker->prober;
    int r = event_resolve_typed(prober->catalog, prober->host, spec, definition, error);
    if (r < 0)
        return r;
    if (definition->privileged && !checker->options.privileged)
        return error_set(error, ERROR_DENIED, "only root may count '%s', as it can watch an address or a file",
                         spec->text);

    if (!definition->absent)
        check_target(checker, &candidate);
    if (!definition->absent)
        check_rights(checker, &candidate);
    if (!definition->absent)
        r = check_opens(checker, spec, &candidate, error);
    if (r < 0)
        return r;
    const char *selftest_failure = definition->absent ? NULL : pmu_selftest_event(prober, spec, definition);
    if (selftest_failure)
        definition_set_absent(definition, "%s", selftest_failure);
    if (definition->absent && candidate.user_only) {
        candidate.name[strlen(candidate.name) - strlen(":u")] = '\0';
        candidate.user_only = false;
    }
    *ret = EXCHANGE(candidate, (Candidate){0});
    return 0;
}

int candidate_check_text(const EventChecker *checker, const char *text, Candidate *ret, Error *error)
{
    SCOPED(event_spec_done) EventSpec spec = {0};
    int r = event_spec_parse(text, &spec, error);
    if (r < 0)
        return r;
    return candidate_check(checker, &spec, ret, error);
}

void candidate_done(Candidate *candidate)
{
    free(candidate->name);
    definition_done(&candidate->definition);
}

void candidates_done(Candidates *candidates)
{
    ARRAY_FOREACH (candidate, *candidates)
        candidate_done(candidate);
    free(candidates->items);
}
