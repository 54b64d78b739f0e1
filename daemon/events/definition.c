#include "events/definition.h"

#include <fnmatch.h>
#include <math.h>
#include <stdarg.h>

#include "lib/text.h"

#define IN_GUEST "virtual machines are not given one; run on bare metal"

static const struct {
    const char *pattern; /* For fnmatch() with FNM_EXTMATCH. */
    const char *on_metal, *in_guest;
} known_pmus[] = {
    {"cpu", "the kernel has no driver for this CPU's counters; see 'dmesg | grep -i pmu' and try a newer kernel",
     "the hypervisor hides it; turn on its virtual PMU (QEMU: -cpu host,pmu=on) or use an instance type that has one"},
    {"cpu_@(core|atom|lowpower)", "only Intel's hybrid CPUs have one; name the event without a PMU", NULL},
    {"power?(_core)", "its driver is not loaded; on Intel or AMD, run 'modprobe rapl'", IN_GUEST},
    {"cstate_@(core|pkg|module)", "its driver is not loaded; on Intel, run 'modprobe intel_cstate'", IN_GUEST},
    {"@(uncore_*|@(cha|cbox|imc|upi|qpi|iio|irp|pcu|m2m|arb)?(_+([0-9])))",
     "the CPU or the driver lacks it; on Intel, run 'modprobe intel_uncore' or try a newer kernel", IN_GUEST},
    {"amd_@(df|l3|umc*|iommu*)",
     "the CPU or the driver lacks it; on AMD, run 'modprobe amd_uncore' or try a newer kernel", IN_GUEST},
    {"armv[789]_*", "this is not that Arm core; write 'cpu' for any", NULL},
    {"arm_*", "no driver has found one; on Arm, load it, as with 'modprobe arm-cmn'", IN_GUEST},
    {"msr", "only x86 machines have one; use cycles or cpu-clock", NULL},
    {"@(kprobe|uprobe|breakpoint|tracepoint)", "the kernel was built without it; use your distribution's kernel", NULL},
};

const char *why_no_pmu(const Host *host, const char *pmu)
{
    for (size_t i = 0; i < LENGTH_OF(known_pmus); i++)
        if (fnmatch(known_pmus[i].pattern, pmu, FNM_EXTMATCH) == 0)
            return host->is_virtual && known_pmus[i].in_guest ? known_pmus[i].in_guest : known_pmus[i].on_metal;
    return NULL;
}

void definition_lacks_pmu(Definition *definition, const Host *host, const char *pmu)
{
    const char *why = why_no_pmu(host, pmu) ?: "see 'pmuctl doctor' for those that it has";
    if (!text_equal(pmu, "cpu"))
        definition_set_absent(definition, "this machine has no '%s' PMU: %s", pmu, why);
    else if (pmus_count_cores(&host->pmus) == 0)
        definition_set_absent(definition, "this machine has no hardware PMU: %s", why);
    else
        definition_set_absent(definition, "this machine has several types of core; name the PMU of one, from "
                                          "'pmuctl doctor', in place of 'cpu'");
}

void definition_set_absent(Definition *definition, const char *format, ...)
{
    if (definition->absent)
        return;
    char reason[sizeof(((Error *)NULL)->message)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof(reason), format, arguments);
    va_end(arguments);
    definition->absent = xstrdup(reason);
}

void definition_add(Definition *definition, const Host *host, const char *pmu, struct perf_event_attr attr)
{
    const Pmu *listed = pmus_find(&host->pmus, pmu);
    bool core = text_equal(pmu, "cpu");
    Pmu stand_in = {(char *)pmu, attr.type, core ? PMU_CORE : PMU_SOFTWARE, host->topology.possible};
    ARRAY_PUSH(definition->encodings, (Encoding){.pmu = listed ? *listed : stand_in, .attr = attr});
    if (core && !listed)
        definition_lacks_pmu(definition, host, pmu);
}

int definition_narrow(Definition *definition, const Host *host, const char *cpus, Error *error)
{
    const Pmu *core_type = pmus_find(&host->pmus, cpus);
    CpuSet wanted = core_type ? core_type->cpus : (CpuSet){0};
    if (!core_type && text_after(cpus, "cpu_"))
        definition_lacks_pmu(definition, host, cpus);
    else if (!core_type && cpuset_parse(cpus, &wanted, NULL) < 0)
        return error_set(error, ERROR_USAGE, "cpu= takes a CPU, a range of them or a core's PMU, not '%s'", cpus);
    bool served = false;
    ARRAY_FOREACH (encoding, definition->encodings) {
        if (encoding->pmu.kind != PMU_SOFTWARE)
            return error_set(error, ERROR_USAGE, "only software and msr events take cpu=; use --cpu or --by cpu");
        cpuset_intersect(&encoding->pmu.cpus, &wanted);
        served |= cpuset_count(&encoding->pmu.cpus) > 0;
    }
    if (!served)
        definition_set_absent(definition, "this machine has no CPU %s", cpus);
    definition->some_cpus = true;
    return 0;
}

void definition_done(Definition *definition)
{
    free(definition->encodings.items);
    free(definition->absent);
    free(definition->unit);
    *definition = (Definition){0};
}

const Encoding *definition_on(const Definition *definition, const char *pmu)
{
    ARRAY_FOREACH (encoding, definition->encodings)
        if (text_equal(encoding->pmu.name, pmu))
            return encoding;
    return NULL;
}

const Encoding *definition_in_role(const Definition *definition, Role role)
{
    ARRAY_FOREACH (encoding, definition->encodings)
        if (encoding->role == role)
            return encoding;
    return NULL;
}

bool definitions_equal(const Definition *a, const Definition *b)
{
    if (a->absent || b->absent || a->encodings.count != b->encodings.count || a->scale != b->scale ||
        a->gauge != b->gauge)
        return false;
    for (size_t i = 0; i < a->encodings.count; i++) {
        const Encoding *left = &a->encodings.items[i], *right = &b->encodings.items[i];
        if (attr_compare(&left->attr, &right->attr) != 0 || !text_equal(left->pmu.name, right->pmu.name) ||
            !cpuset_equal(&left->pmu.cpus, &right->pmu.cpus))
            return false;
    }
    return true;
}

int attr_compare(const struct perf_event_attr *a, const struct perf_event_attr *b)
{
    /* Every bit of the kernel's structure is a named field, so there is no padding to differ. */
    return memcmp((const char *)a, (const char *)b, sizeof(*a));
}

double definition_scale(const Definition *definition)
{
    return isfinite(definition->scale) && definition->scale > 0 ? definition->scale : 1;
}

/* Whether each online CPU shares its socket, or also its core, with a member of the mask. */
static bool mask_reaches_all(const CpuSet *mask, const Topology *topology, bool cores)
{
    ARRAY_FOREACH (place, topology->places) {
        bool reached = cpuset_has(mask, place->cpu);
        for (size_t i = 0; !reached && i < topology->places.count; i++) {
            const CpuPlace *other = &topology->places.items[i];
            reached = cpuset_has(mask, other->cpu) && other->socket == place->socket &&
                      (!cores || (other->die == place->die && other->core == place->core));
        }
        if (!reached)
            return false;
    }
    return true;
}

Scope definition_scope(const Definition *definition, const Topology *topology)
{
    if (definition->encodings.count == 0 || definition->encodings.items[0].pmu.kind != PMU_UNCORE)
        return definition->core_wide ? SCOPE_CORE : SCOPE_CPU;

    /* Boxes may each serve one socket, as AMD's memory controllers do. */
    CpuSet mask = {0};
    ARRAY_FOREACH (encoding, definition->encodings)
        cpuset_unite(&mask, &encoding->pmu.cpus);
    bool per_core = fnmatch("*_core", definition->encodings.items[0].pmu.name, 0) == 0;
    if (per_core && mask_reaches_all(&mask, topology, /* cores */ true))
        return SCOPE_CORE;
    return mask_reaches_all(&mask, topology, /* cores */ false) ? SCOPE_SOCKET : SCOPE_SYSTEM;
}
