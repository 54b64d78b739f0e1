#include "events/resolve.h"

#include <fnmatch.h>
#include <linux/hw_breakpoint.h>

#include "events/builtin.h"
#include "events/libpfm.h"
#include "events/plan.h"
#include "events/tracepoints.h"
#include "host/sysroot.h"
#include "lib/text.h"

#define TRACING_PMUS "@(intel_pt|intel_bts|ibs_*|cs_etm|arm_spe*)"
#define ADDRESS_PMUS "@(breakpoint|kprobe|uprobe)"

typedef struct {
    EventCatalog *catalog;
    const Host *host;
    const EventSpec *spec;
    Definition *definition;
    Error *error;
} Resolver;

/* Each source of names returns one of these, or an error. */
enum {
    NOT_FOUND,
    FOUND,
};

static bool is_like(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

static bool is_heterogeneous_arm(const Host *host, const Pmu *pmu)
{
    return pmu->kind == PMU_CORE && !text_after(pmu->name, "cpu") && pmus_count_cores(&host->pmus) > 1;
}

const EventTable *pmu_table(EventCatalog *catalog, const Host *host, const Pmu *pmu)
{
    SCOPED(free) char *midr = NULL;
    if (is_heterogeneous_arm(host, pmu))
        midr = sysroot_read("/sys/devices/system/cpu/cpu%d/regs/identification/midr_el1", cpuset_next(&pmu->cpus, 0));
    return event_catalog_table(catalog, midr ?: host->cpuid);
}

static bool table_event_is_on(const TableEvent *event, const Pmu *pmu)
{
    return event->pmu ? pmu_is_box_of(pmu, event->pmu) : pmu->kind == PMU_CORE;
}

/* `named` may be NULL. The typed terms replace its own of the same name. */
static int add_terms(Resolver *resolver, const Pmu *pmu, const NamedEvent *named, const Terms *typed)
{
    Definition *definition = resolver->definition;
    SCOPED(terms_done) Terms terms = {0};
    int r = terms_parse(named ? named->terms : "", &terms, resolver->error);
    if (r < 0)
        return r;
    ARRAY_FOREACH (term, *typed)
        terms_set(&terms, term->name, term->value);
    struct perf_event_attr attr;
    r = sysfs_encode(pmu, &terms, &attr, resolver->error);
    if (r < 0)
        return r;

    definition_add(definition, resolver->host, pmu->name, attr);
    if (named && definition->encodings.count == 1) {
        definition->unit = xstrdup(named->unit);
        definition->scale = named->scale;
        definition->gauge = named->gauge;
    }
    return FOUND;
}

static int add_from_sysfs(Resolver *resolver, const Pmu *pmu, const char *name, const Terms *typed)
{
    SCOPED(named_event_done) NamedEvent named = {0};
    return sysfs_event_read(pmu, name, &named) ? add_terms(resolver, pmu, &named, typed) : NOT_FOUND;
}

/* A table may be newer than the kernel, which is no mistake of the user's. */
static bool kernel_can_express(Resolver *resolver, const Pmu *pmu, const TableEvent *event)
{
    SCOPED(terms_done) Terms terms = {0};
    Error why = {.message = "it needs a register that pmud does not know"};
    if (event->event.terms && terms_parse(event->event.terms, &terms, &why) == 0 &&
        sysfs_encode(pmu, &terms, &(struct perf_event_attr){0}, &why) == 0)
        return true;
    definition_set_absent(resolver->definition, "this kernel cannot express it (%.*s); try a newer kernel",
                          (int)strcspn(why.message, ";"), why.message);
    return false;
}

static int add_from_table(Resolver *resolver, const Pmu *pmu, const char *name, const Terms *typed)
{
    if (pmu->kind == PMU_SOFTWARE || !resolver->catalog)
        return NOT_FOUND;
    const EventTable *table = pmu_table(resolver->catalog, resolver->host, pmu);
    for (const TableEvent *event = event_table_find(table, name); event; event = event->next)
        if (table_event_is_on(event, pmu))
            return kernel_can_express(resolver, pmu, event) ? add_terms(resolver, pmu, &event->event, typed) : FOUND;
    return NOT_FOUND;
}

/* Generic hardware and cache events, and rNNN. */
static bool find_portable(const char *name, Builtin *ret)
{
    *ret = (Builtin){.type = PERF_TYPE_RAW};
    return builtin_find(name, ret) ? ret->type != PERF_TYPE_SOFTWARE
                                   : *name == 'r' && parse_unsigned(name + 1, 16, &ret->config);
}

static int add_portable(Resolver *resolver, const Pmu *pmu, const char *name, const Terms *typed)
{
    Builtin builtin;
    if (pmu->kind == PMU_SOFTWARE || !find_portable(name, &builtin))
        return NOT_FOUND;
    bool raw = builtin.type == PERF_TYPE_RAW, several = pmus_count_cores(&resolver->host->pmus) > 1;
    if (raw ? !resolver->spec->pmu && pmu->kind != PMU_CORE : pmu->kind != PMU_CORE)
        return NOT_FOUND;
    /* Arm's driver in Linux 6.1 cannot be told which type of core a generic event is for. */
    if (builtin.on_arm && is_heterogeneous_arm(resolver->host, pmu)) {
        int r = add_from_sysfs(resolver, pmu, builtin.on_arm, typed);
        if (r != NOT_FOUND)
            return r;
    }

    struct perf_event_attr attr;
    int r = sysfs_encode(pmu, typed, &attr, resolver->error);
    if (r < 0)
        return r;
    if (!raw && attr.config)
        return error_set(resolver->error, ERROR_USAGE, "the generic event '%s' takes no terms", name);
    attr.config |= builtin.config;
    if (!raw || !(several || resolver->spec->pmu))
        attr.type = builtin.type;
    if (!raw && several)
        attr.config |= (uint64_t)pmu->type << PERF_PMU_TYPE_SHIFT;
    definition_add(resolver->definition, resolver->host, pmu->name, attr);
    return FOUND;
}

typedef int PmuSource(Resolver *resolver, const Pmu *pmu, const char *name, const Terms *typed);

static int add_on_every_pmu(Resolver *resolver, PmuSource *source)
{
    int found = NOT_FOUND;
    ARRAY_FOREACH (pmu, resolver->host->pmus) {
        int r = source(resolver, pmu, resolver->spec->event, &resolver->spec->terms);
        if (r < 0)
            return r;
        found |= r;
    }
    return found;
}

/* Software events, and on a machine with no core PMU the portable ones, which still have an encoding. */
static int from_builtin(Resolver *resolver)
{
    Builtin builtin;
    if (!builtin_find(resolver->spec->event, &builtin) && !find_portable(resolver->spec->event, &builtin))
        return NOT_FOUND;
    definition_add(resolver->definition, resolver->host, builtin.type == PERF_TYPE_SOFTWARE ? "software" : "cpu",
                   (struct perf_event_attr){.type = builtin.type, .config = builtin.config});
    return FOUND;
}

/* mem:ADDRESS[/LENGTH][:rwx] */
static int from_breakpoint(Resolver *resolver)
{
    const char *after = text_after(resolver->spec->event, "mem:");
    if (!after)
        return NOT_FOUND;
    SCOPED(free) char *copy = xstrdup(after);
    char *access = copy, *length_text = strsep(&access, ":"), *address_text = strsep(&length_text, "/");
    const char *letters = access ?: "rw";
    uint64_t address, length = strchr(letters, 'x') ? sizeof(long) : HW_BREAKPOINT_LEN_4;
    if (!parse_unsigned(address_text, 0, &address) || (length_text && !parse_unsigned(length_text, 0, &length)) ||
        !is_like("+([rwx])", letters))
        return error_set(resolver->error, ERROR_USAGE, "write a breakpoint as mem:ADDRESS[/LENGTH][:rwx]");
    unsigned type = (strchr(letters, 'r') ? HW_BREAKPOINT_R : 0) | (strchr(letters, 'w') ? HW_BREAKPOINT_W : 0) |
                    (strchr(letters, 'x') ? HW_BREAKPOINT_X : 0);
    definition_add(
        resolver->definition, resolver->host, "breakpoint",
        (struct perf_event_attr){.type = PERF_TYPE_BREAKPOINT, .bp_type = type, .bp_addr = address, .bp_len = length});
    return FOUND;
}

static int lacks_common(Resolver *resolver, const char *pmu, const char *name)
{
    const CommonEvents *common = common_event_find(pmu, name);
    if (!common)
        return NOT_FOUND;
    bool listed = text_equal(common->pmu, "cpu") && pmus_count_cores(&resolver->host->pmus) > 0;
    ARRAY_FOREACH (candidate, resolver->host->pmus)
        listed |= pmu_is_box_of(candidate, common->pmu);
    if (listed)
        definition_set_absent(resolver->definition, "%s", common->needs);
    else
        definition_lacks_pmu(resolver->definition, resolver->host, common->pmu);
    return FOUND;
}

static int from_common(Resolver *resolver)
{
    if (!is_like("@(duration|user|system)_time", resolver->spec->event))
        return lacks_common(resolver, NULL, resolver->spec->event);
    definition_set_absent(resolver->definition,
                          "it is perf's own timer and no event; use task-clock, or each row's seconds");
    return FOUND;
}

static int from_tracefs(Resolver *resolver)
{
    const char *name = resolver->spec->event;
    int folder = strchr(name, ':') ? event_catalog_tracepoints(resolver->catalog) : -1;
    int64_t id = folder < 0 ? -1 : tracepoint_id(folder, name);
    if (id < 0)
        return NOT_FOUND;
    definition_add(resolver->definition, resolver->host, "tracepoint",
                   (struct perf_event_attr){.type = PERF_TYPE_TRACEPOINT, .config = id});
    /* Closing a tracepoint's last user waits for every CPU. ftrace's records are not all events. */
    resolver->definition->unprobed = !text_after(name, "ftrace:");
    resolver->definition->privileged = tracepoint_is_probe(folder, name);
    return FOUND;
}

static int from_tables(Resolver *resolver)
{
    if (!is_plain_word(resolver->spec->event))
        return NOT_FOUND;
    int r = add_on_every_pmu(resolver, add_from_table);
    if (r != NOT_FOUND)
        return r;
    const EventTable *table = event_catalog_table(resolver->catalog, resolver->host->cpuid);
    const TableEvent *event = event_table_find(table, resolver->spec->event);
    if (!event)
        return NOT_FOUND;
    definition_lacks_pmu(resolver->definition, resolver->host, event->pmu ?: "cpu");
    return FOUND;
}

static const char *core_pmu_name(const Host *host)
{
    ARRAY_FOREACH (pmu, host->pmus)
        if (pmu->kind == PMU_CORE)
            return pmu->name;
    return "cpu";
}

static int from_libpfm(Resolver *resolver)
{
    LibpfmEvent event;
    if (!libpfm_find(resolver->host, resolver->spec->event, &event))
        return NOT_FOUND;
    if (event.attr.type == PERF_TYPE_RAW) {
        definition_add(resolver->definition, resolver->host, core_pmu_name(resolver->host), event.attr);
        if (*event.other_cpu)
            definition_set_absent(resolver->definition, "it is an event of another CPU (%s); see 'pmuctl events'",
                                  event.other_cpu);
        return FOUND;
    }

    SCOPED(free) char *name = builtin_name(event.attr.type, event.attr.config);
    Resolver renamed = *resolver;
    renamed.spec = &(EventSpec){.event = name};
    int r = NOT_FOUND;
    if (name)
        r = add_on_every_pmu(&renamed, add_portable);
    if (name && r == NOT_FOUND)
        r = from_builtin(&renamed);
    ARRAY_FOREACH (encoding, resolver->definition->encodings) {
        encoding->attr.exclude_user = event.attr.exclude_user;
        encoding->attr.exclude_kernel = event.attr.exclude_kernel;
        encoding->attr.exclude_host = event.attr.exclude_host;
        encoding->attr.exclude_guest = event.attr.exclude_guest;
    }
    return r;
}

/* If tracefs cannot be read, a name that looks like a tracepoint is unsupported rather than unknown. */
static int from_hidden_tracefs(Resolver *resolver)
{
    const char *name = resolver->spec->event;
    if (!is_like("+([a-z0-9_*?-]):+([a-zA-Z0-9_*?])", name))
        return NOT_FOUND;
    SCOPED(free) char *system = xstrndup(name, strcspn(name, ":"));
    int folder = event_catalog_tracepoints(resolver->catalog);
    if (folder >= 0 || builtin_find(system, &(Builtin){0}))
        return NOT_FOUND;
    definition_set_absent(resolver->definition, TRACEFS_UNREADABLE, strerror(-folder));
    return FOUND;
}

/* For a source of names that takes no terms: returns `found`, or an error if the user gave terms. */
static int without_terms(const Resolver *resolver, int found)
{
    const Terms *terms = &resolver->spec->terms;
    if (found != FOUND || terms->count == 0 || resolver->definition->absent)
        return found;
    return error_set(resolver->error, ERROR_USAGE, "'%s' takes the term name=, but not '%s'", resolver->spec->event,
                     terms->items[0].name);
}

static int resolve_bare(Resolver *resolver)
{
    /* The cheap sources come first, so that the others are loaded only for a name that needs them. */
    int r = add_on_every_pmu(resolver, add_portable);
    if (r == NOT_FOUND)
        r = without_terms(resolver, from_builtin(resolver));
    if (r == NOT_FOUND)
        r = without_terms(resolver, from_breakpoint(resolver));
    if (r == NOT_FOUND)
        r = add_on_every_pmu(resolver, add_from_sysfs);
    if (r == NOT_FOUND)
        r = from_common(resolver);
    if (r != NOT_FOUND || !resolver->catalog)
        return r;
    r = without_terms(resolver, from_tracefs(resolver));
    if (r == NOT_FOUND)
        r = from_tables(resolver);
    if (r == NOT_FOUND)
        r = without_terms(resolver, from_libpfm(resolver));
    if (r == NOT_FOUND)
        r = without_terms(resolver, from_hidden_tracefs(resolver));
    return r;
}

/* Sets `ret_name` to the bare term that names an event, if there is one. */
static int add_on_pmu(Resolver *resolver, const Pmu *pmu, const char **ret_name)
{
    SCOPED(terms_done) Terms others = {0};
    const char *name = NULL;
    ARRAY_FOREACH (term, resolver->spec->terms) {
        if (!name && !term->value && !sysfs_has_term(pmu, term->name))
            *ret_name = name = term->name;
        else
            terms_set(&others, term->name, term->value);
    }
    if (!name)
        return add_terms(resolver, pmu, NULL, &others);
    int r = add_from_sysfs(resolver, pmu, name, &others);
    if (r == NOT_FOUND)
        r = add_portable(resolver, pmu, name, &others);
    if (r == NOT_FOUND)
        r = add_from_table(resolver, pmu, name, &others);
    return r;
}

static int resolve_absent_pmu(Resolver *resolver)
{
    const EventSpec *spec = resolver->spec;
    /* common_events lists every event of these PMUs, so any other name is a typo. */
    if (is_like("@(power|msr|cstate_core|cstate_pkg)", spec->pmu) && !spec->terms.items[0].value)
        return lacks_common(resolver, spec->pmu, spec->terms.items[0].name);
    definition_lacks_pmu(resolver->definition, resolver->host, spec->pmu);
    return FOUND;
}

static int resolve_with_pmu(Resolver *resolver)
{
    if (resolver->spec->terms.count == 0)
        return error_set(resolver->error, ERROR_USAGE,
                         "it needs an event or terms between its slashes, as in msr/tsc/");
    const char *name = NULL;
    const Pmu *matched = NULL;
    int found = NOT_FOUND;
    ARRAY_FOREACH (pmu, resolver->host->pmus) {
        if (!pmu_answers_to(pmu, resolver->spec->pmu))
            continue;
        matched = pmu;
        int r = add_on_pmu(resolver, pmu, &name);
        if (r < 0)
            return r;
        found |= r;
    }
    if (!matched)
        return resolve_absent_pmu(resolver);
    if (found || !name)
        return found;
    SCOPED(free) char *family = pmu_family(matched);
    return lacks_common(resolver, matched->kind == PMU_CORE ? "cpu" : family, name);
}

static void describe_software(Definition *definition, uint64_t config)
{
    definition->clock = config == PERF_COUNT_SW_CPU_CLOCK || config == PERF_COUNT_SW_TASK_CLOCK;
    definition->kernel_only = config == PERF_COUNT_SW_CONTEXT_SWITCHES || config == PERF_COUNT_SW_CPU_MIGRATIONS ||
                              config == PERF_COUNT_SW_CGROUP_SWITCHES;
    definition->unprobed = config <= PERF_COUNT_SW_DUMMY;
    if (definition->clock && !definition->unit && definition->scale == 0)
        definition->unit = xstrdup("ns");
}

/* Adds what follows from the encodings, however the event was spelled. */
static int complete(Resolver *resolver)
{
    Definition *definition = resolver->definition;
    definition->privileged |= resolver->spec->pmu && is_like(ADDRESS_PMUS, resolver->spec->pmu);
    ARRAY_FOREACH (encoding, definition->encodings) {
        const Pmu *pmu = &encoding->pmu, *first = &definition->encodings.items[0].pmu;
        if (!pmus_same_family(first, pmu))
            return error_set(resolver->error, ERROR_USAGE, "both %s and %s have it; name one, as in %s/%s/",
                             first->name, pmu->name, first->name, resolver->spec->event ?: "...");
        modifiers_apply(resolver->spec->modifiers, &encoding->attr);
        encoding->role = sysfs_role(encoding);
        if (text_equal(pmu->name, "software"))
            describe_software(definition, encoding->attr.config);
        definition->kernel_only |= is_like("@(tracepoint|kprobe|msr)", pmu->name);
        definition->core_wide |=
            pmu->kind == PMU_CORE && resolver->host->topology.smt && sysfs_flag_is_set(encoding, "any");
        /* A tracepoint's number does not say whether it is a probe. */
        definition->privileged |=
            is_like(ADDRESS_PMUS, pmu->name) || (resolver->spec->pmu && text_equal(pmu->name, "tracepoint"));
        if (is_like(TRACING_PMUS, pmu->name))
            definition_set_absent(definition, "%s records traces and counts nothing; use it with perf", pmu->name);
        /* The kernel would read a string at that address in pmud's own memory. */
        if (is_like("[ku]probe", pmu->name) && encoding->attr.config1)
            definition_set_absent(definition, "config1 cannot carry a name; make a tracepoint with 'perf probe'");
    }
    return FOUND;
}

EventSpec event_spec_disambiguate(const Host *host, const EventSpec *spec)
{
    EventSpec settled = *spec;
    if (!spec->pmu || why_no_pmu(host, spec->pmu))
        return settled;
    ARRAY_FOREACH (pmu, host->pmus)
        if (pmu_answers_to(pmu, spec->pmu))
            return settled;
    settled.event = STEAL(settled.pmu);
    return settled;
}

int event_resolve(EventCatalog *catalog, const Host *host, const EventSpec *spec, Definition *ret, Error *error)
{
    SCOPED(definition_done) Definition definition = {0};
    EventSpec settled = event_spec_disambiguate(host, spec);
    Resolver resolver = {catalog, host, &settled, &definition, error};
    int r = settled.pmu ? resolve_with_pmu(&resolver) : resolve_bare(&resolver);
    if (r == NOT_FOUND)
        return error_set(error, -ENOENT, "unknown event '%s'", spec->text);
    if (r == FOUND)
        r = complete(&resolver);
    if (r == FOUND && spec->cpus)
        r = definition_narrow(&definition, host, spec->cpus, error);
    if (r < 0) {
        error_prefix(error, "in the event '%s': ", spec->text);
        return r;
    }
    *ret = EXCHANGE(definition, (Definition){0});
    return 0;
}

int event_resolve_text(EventCatalog *catalog, const Host *host, const char *text, Definition *ret)
{
    SCOPED(event_spec_done) EventSpec spec = {0};
    Error ignored;
    int r = event_spec_parse(text, &spec, &ignored);
    return r < 0 ? r : event_resolve(catalog, host, &spec, ret, &ignored);
}

int event_list_expand(EventCatalog *catalog, const char *list, EventSpecs *specs, Error *error)
{
    SCOPED(event_specs_done) EventSpecs typed = {0};
    int r = event_list_parse(list, &typed, error);
    if (r < 0)
        return r;
    ARRAY_FOREACH (spec, typed) {
        SCOPED(strings_done) Strings matches = {0};
        if (spec->event && strpbrk(spec->event, "*?["))
            tracepoints_match(event_catalog_tracepoints(catalog), spec->event, &matches);
        ARRAY_FOREACH (match, matches) {
            SCOPED(free) char *text = xasprintf("%s%s", *match, spec->text + strlen(spec->event));
            EventSpec expanded;
            r = event_spec_parse(text, &expanded, error);
            if (r < 0)
                return r;
            expanded.group = spec->group;
            ARRAY_PUSH(*specs, expanded);
        }
        if (matches.count == 0)
            ARRAY_PUSH(*specs, EXCHANGE(*spec, (EventSpec){0}));
        if (specs->count > PLAN_MAX_EVENTS)
            return error_set(error, ERROR_LIMIT, "'%.100s' names more than the %d events that a session may have", list,
                             PLAN_MAX_EVENTS);
    }
    return 0;
}
