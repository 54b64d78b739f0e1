#include "client/formats/perfspect_names.h"

#include <ctype.h>
#include <fnmatch.h>

#include "lib/text.h"

typedef struct {
    const char *ours, *theirs;
} Rename;

/* The first that matches. */
static const Rename architectures[] = {
    {"GenuineIntel-6-4F-*", "broadwell"},      {"GenuineIntel-6-55-[0-4]", "skylake"},
    {"GenuineIntel-6-55-*", "cascadelake"},    {"GenuineIntel-6-6[AC]-*", "icelake"},
    {"GenuineIntel-6-8F-*", "sapphirerapids"}, {"GenuineIntel-6-CF-*", "emeraldrapids"},
    {"GenuineIntel-6-AF-*", "sierraforest"},
};

static const Rename events[] = {
    {"cycles", "cpu-cycles"},
    {"cycles:k", "cpu-cycles:k"},
    {"cpu-cycles", NULL},
    {"cpu-cycles:k", NULL},
    {"ref-cycles", NULL},
    {"ref-cycles:k", NULL},
    {"msr/mperf/", "ref-cycles"},
    {"branch-misses", "BR_MISP_RETIRED.ALL_BRANCHES"},
    {"cpu_clk_unhalted.thread_p_any", "CPU_CLK_UNHALTED.THREAD_ANY"},
    {"instructions", NULL},
    {"instructions:k", NULL},
    {"slots", "TOPDOWN.SLOTS"},
    {"topdown-bad-spec", "PERF_METRICS.BAD_SPECULATION"},
    {"topdown-be-bound", "PERF_METRICS.BACKEND_BOUND"},
    {"topdown-fe-bound", "PERF_METRICS.FRONTEND_BOUND"},
    {"topdown-retiring", "PERF_METRICS.RETIRING"},
    {"topdown-br-mispredict", "PERF_METRICS.BRANCH_MISPREDICTS"},
    {"topdown-fetch-lat", "PERF_METRICS.FETCH_LATENCY"},
    {"topdown-heavy-ops", "PERF_METRICS.HEAVY_OPERATIONS"},
    {"topdown-mem-bound", "PERF_METRICS.MEMORY_BOUND"},
    {"uops_decoded.dec0.cycles", "UOPS_DECODED.DEC0:c1"},
    {"uncore_imc/cas_count_read/", "UNC_M_CAS_COUNT.RD"},
    {"uncore_imc/cas_count_write/", "UNC_M_CAS_COUNT.WR"},
    {"power/energy-pkg/", NULL},
    {"power/energy-ram/", NULL},
    {"cstate_core/c6-residency/", NULL},
    {"cstate_pkg/c6-residency/", NULL},
};

const char *perfspect_architecture(const char *cpuid)
{
    for (size_t i = 0; i < LENGTH_OF(architectures); i++)
        if (fnmatch(architectures[i].ours, cpuid, 0) == 0)
            return architectures[i].theirs;
    return NULL;
}

/* PerfSpect takes a final .NUMBER for a box, and a final :u or :c for the kind of event. */
static bool is_vendor_name(const char *name)
{
    const char *dot = strrchr(name, '.');
    for (const char *c = name; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr("_.:", *c))
            return false;
    return dot && dot[1 + strspn(dot + 1, "0123456789")] && fnmatch("*:[uc]", name, 0) != 0;
}

/* Capitals up to any modifiers. One that has capitals already was given with name=, and stays. */
static char *capitalize(const char *name)
{
    char *capitals = xstrdup(name);
    for (char *c = capitals; !isupper((unsigned char)name[0]) && *c && *c != ':'; c++)
        *c = toupper((unsigned char)*c);
    return capitals;
}

char *perfspect_event_name(const json_t *column, const char *architecture, bool has_slots)
{
    const char *name = json_get_string(column, "name"), *terms = text_after(name, "cpu/");
    if (text_equal(json_get_string(column, "kind"), "software") && !text_equal(name, "msr/mperf/"))
        return NULL;
    SCOPED(free) char *bare = terms && !fnmatch("*/", terms, 0) ? xstrndup(terms, strlen(terms) - 1) : xstrdup(name);
    if (text_equal(architecture, "icelake") && has_slots && strcasecmp(bare, "int_misc.clears_count") == 0)
        return xstrdup("INT_MISC.RECOVERY_CYCLES:c1:e1");
    for (size_t i = 0; i < LENGTH_OF(events); i++)
        if (text_equal(events[i].ours, bare))
            return xstrdup(events[i].theirs ?: bare);
    return is_vendor_name(bare) ? capitalize(bare) : NULL;
}
