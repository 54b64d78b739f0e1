#include "events/pmu_selftest.h"

#include <fnmatch.h>
#include <inttypes.h>

#include "events/resolve.h"
#include "lib/log.h"

#define LOOP_TURNS 200000
/* Wide enough for any compiler, sanitizer or emulator. Faulty PMUs are out by far more. */
#define MIN_INSTRUCTIONS (LOOP_TURNS / 50)
#define MAX_INSTRUCTIONS (LOOP_TURNS * UINT64_C(1000))
#define ATTEMPTS 3
#define MAX_SELFTEST_EVENTS 5
#define REMEDY "; use an instance type with the whole PMU, or bare metal"

typedef enum {
    SELFTEST_INSTRUCTIONS,
    SELFTEST_REF_CYCLES,
    SELFTEST_TOPDOWN,
    SELFTEST_COUNT,
} Selftest;

typedef enum {
    SELFTEST_UNTESTED,
    SELFTEST_PASSED,
    SELFTEST_FAILED,
} SelftestResult;

static bool instructions_plausible(const uint64_t *counts)
{
    return counts[0] >= MIN_INSTRUCTIONS && counts[0] <= MAX_INSTRUCTIONS;
}

static bool ref_cycles_advance(const uint64_t *counts)
{
    return counts[0] > 0;
}

static bool topdown_differs(const uint64_t *counts)
{
    return counts[1] != counts[2] || counts[2] != counts[3] || counts[3] != counts[4];
}

static const struct {
    const char *events; /* The names that depend on it, for fnmatch(). */
    const char *counted[MAX_SELFTEST_EVENTS + 1];
    bool (*passes)(const uint64_t *counts);
    const char *failure;
} selftests[SELFTEST_COUNT] = {
    [SELFTEST_INSTRUCTIONS] =
        {"@(instructions|inst_retired?(.any|.any_p|:any|:any_p)|ex_ret_instr|retired_instructions)",
         {"instructions:u"},
         instructions_plausible,
         "this PMU gives an implausible count of instructions for a loop of known length" REMEDY},
    [SELFTEST_REF_CYCLES] = {"@(ref-cycles|cpu_clk_unhalted[.:]ref_tsc|unhalted_reference_cycles)",
                             {"ref-cycles:u"},
                             ref_cycles_advance,
                             "this PMU accepts ref-cycles but never counts any" REMEDY},
    [SELFTEST_TOPDOWN] = {"@(slots|topdown.slots)",
                          {"slots:u", "topdown-retiring:u", "topdown-bad-spec:u", "topdown-fe-bound:u",
                           "topdown-be-bound:u"},
                          topdown_differs,
                          "this PMU's top-down events all read alike" REMEDY},
};

static void known_loop(void)
{
    for (int turn = 0; turn < LOOP_TURNS; turn++)
        __asm__ volatile("");
}

static SelftestResult test_on(const Prober *prober, Selftest selftest, const Pmu *pmu)
{
    struct perf_event_attr items[MAX_SELFTEST_EVENTS];
    Attrs attrs = {.items = items};
    for (const char *const *name = selftests[selftest].counted; *name; name++) {
        SCOPED(definition_done) Definition definition = {0};
        event_resolve_text(prober->catalog, prober->host, *name, &definition);
        const Encoding *encoding = definition_on(&definition, pmu->name);
        if (!encoding)
            return SELFTEST_UNTESTED;
        items[attrs.count++] = encoding->attr;
    }
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        uint64_t counts[MAX_SELFTEST_EVENTS];
        bool counted = probe_count(&attrs, known_loop, counts);
        if (!counted)
            return SELFTEST_UNTESTED;
        bool passed = selftests[selftest].passes(counts);
        log_debug("self-test of %s %s: %s counted %" PRIu64 " in a loop of %d turns", pmu->name,
                  passed ? "passed" : "failed", selftests[selftest].counted[0], counts[0], LOOP_TURNS);
        if (passed)
            return SELFTEST_PASSED;
    }
    return SELFTEST_FAILED;
}

static const char *run_selftest(const Prober *prober, Selftest selftest)
{
    SelftestResult result = event_catalog_cache_get(prober->catalog, selftests[selftest].failure);
    /* Only the PMU of the core that this thread is on gives a verdict. */
    ARRAY_FOREACH (pmu, prober->host->pmus)
        if (result == SELFTEST_UNTESTED && pmu->kind == PMU_CORE)
            result = test_on(prober, selftest, pmu);
    event_catalog_cache_set(prober->catalog, selftests[selftest].failure, result);
    return result == SELFTEST_FAILED ? selftests[selftest].failure : NULL;
}

const char *pmu_selftest_event(const Prober *prober, const EventSpec *spec, const Definition *definition)
{
    if (definition->encodings.items[0].pmu.kind != PMU_CORE)
        return NULL;
    if (definition_in_role(definition, ROLE_TOPDOWN))
        return run_selftest(prober, SELFTEST_TOPDOWN);
    const char *name = event_spec_disambiguate(prober->host, spec).event ?: spec->terms.items[0].name;
    for (Selftest selftest = 0; selftest < SELFTEST_COUNT; selftest++)
        if (fnmatch(selftests[selftest].events, name, FNM_EXTMATCH | FNM_CASEFOLD) == 0)
            return run_selftest(prober, selftest);
    return NULL;
}
