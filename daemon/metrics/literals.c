#include "metrics/literals.h"

#include "host/sysroot.h"
#include "lib/nearest.h"
#include "lib/text.h"

#define MIDR_VARIANT_AND_REVISION UINT64_C(0xf0000f)

static const char *const names[] = {
    [LITERAL_NUM_CPUS_ONLINE] = "num_cpus_online",
    [LITERAL_NUM_CORES] = "num_cores",
    [LITERAL_NUM_DIES] = "num_dies",
    [LITERAL_NUM_PACKAGES] = "num_packages",
    [LITERAL_CORE_WIDE] = "core_wide",
    [LITERAL_COUNTS_CPUS] = "counts_cpus",
    [LITERAL_COUNTS_TASKS] = "counts_tasks",
    [LITERAL_SMT_ON] = "smt_on",
    [LITERAL_CORE_TYPES] = "core_types",
    [LITERAL_HAS_PMEM] = "has_pmem",
    [LITERAL_SLOTS] = "slots",
    [LITERAL_SYSTEM_TSC_FREQ] = "system_tsc_freq",
    NULL,
};

int literal_find(const char *name, Error *error)
{
    for (int i = 0; names[i]; i++)
        if (text_equal(name, names[i]))
            return i;
    Nearest nearest = {.typed = name};
    nearest_offer(&nearest, "num_cpus");
    for (int i = 0; names[i]; i++)
        nearest_offer(&nearest, names[i]);
    return nearest_error(&nearest, "literal", error);
}

bool literal_begins(const char *text)
{
    for (int i = 0; names[i]; i++)
        if (strncasecmp(text, names[i], strlen(names[i])) == 0)
            return true;
    return strncasecmp(text, "num_cpus", strlen("num_cpus")) == 0;
}

static int count_core_types(const Host *host)
{
    int count = 0;
    ARRAY_FOREACH (pmu, host->pmus)
        count += pmu->kind == PMU_CORE;
    return count;
}

static bool has_persistent_memory(void)
{
    SCOPED(free) char *path = sysroot_path("/sys/firmware/acpi/tables/NFIT");
    return access(path, F_OK) == 0;
}

static double read_slots(const Host *host)
{
    ARRAY_FOREACH (pmu, host->pmus) {
        SCOPED(free)
        char *text = pmu->kind == PMU_CORE ? sysroot_read(PMU_DIRECTORY "/%s/caps/slots", pmu->name) : NULL;
        if (text)
            return strtoul(text, NULL, 0);
    }
    return 0;
}

static double read_literal(Literal literal, const Host *host, const ChoiceRequest *request)
{
    switch (literal) {
    case LITERAL_NUM_CPUS_ONLINE:
        return cpuset_count(&host->topology.online);
    case LITERAL_NUM_CORES:
        return host->topology.cores;
    case LITERAL_NUM_DIES:
        return host->topology.dies;
    case LITERAL_NUM_PACKAGES:
        return host->topology.sockets;
    case LITERAL_CORE_WIDE:
        return request->options.machine || !host->topology.smt;
    case LITERAL_COUNTS_CPUS:
        return !request->no_cpus;
    case LITERAL_COUNTS_TASKS:
        return request->no_cpus || request->has_tasks;
    case LITERAL_SMT_ON:
        return host->topology.smt;
    case LITERAL_CORE_TYPES:
        return count_core_types(host);
    case LITERAL_HAS_PMEM:
        return has_persistent_memory();
    case LITERAL_SLOTS:
        return read_slots(host);
    case LITERAL_SYSTEM_TSC_FREQ:
        return host->tsc_hz;
    }
    return 0;
}

int literal_value(Literal literal, const Host *host, const ChoiceRequest *request, double *ret, Error *error)
{
    *ret = read_literal(literal, host, request);
    if (*ret == 0 && literal == LITERAL_SLOTS)
        return error_set(error, ERROR_UNMEASURABLE, "the kernel does not say how many slots this CPU has (caps/slots)");
    if (*ret == 0 && literal == LITERAL_SYSTEM_TSC_FREQ)
        return error_set(error, ERROR_UNMEASURABLE, "this machine has no time stamp counter of a known rate");
    return 0;
}

bool cpuid_is_at_least(const char *cpuid, const char *wanted)
{
    if (!cpuid)
        return false;
    if (!text_after(cpuid, "0x")) {
        const char *rest = text_after(cpuid, wanted);
        return rest && (!*rest || *rest == '-');
    }
    uint64_t midr = strtoull(cpuid, NULL, 16), lowest = strtoull(wanted, NULL, 16);
    return ((midr ^ lowest) & ~MIDR_VARIANT_AND_REVISION) == 0 && midr >= lowest;
}
