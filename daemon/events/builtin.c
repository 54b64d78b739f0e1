#include "events/builtin.h"

#include "lib/text.h"

#define SOFTWARE(name, alias, config, description)                                                                     \
    {                                                                                                                  \
        name, alias, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##config, description, NULL                                     \
    }
#define HARDWARE(name, alias, config, description, on_arm)                                                             \
    {                                                                                                                  \
        name, alias, PERF_TYPE_HARDWARE, PERF_COUNT_HW_##config, description, on_arm                                   \
    }

const Builtin builtins[] = {
    SOFTWARE("cpu-clock", NULL, CPU_CLOCK, "Time on a CPU's clock, idle time included when counting a CPU"),
    SOFTWARE("task-clock", NULL, TASK_CLOCK, "Time that the counted tasks spent on a CPU"),
    SOFTWARE("page-faults", "faults", PAGE_FAULTS, "Page faults"),
    SOFTWARE("minor-faults", NULL, PAGE_FAULTS_MIN, "Page faults served from memory"),
    SOFTWARE("major-faults", NULL, PAGE_FAULTS_MAJ, "Page faults that waited for I/O"),
    SOFTWARE("context-switches", "cs", CONTEXT_SWITCHES, "Switches from one task to another"),
    SOFTWARE("cpu-migrations", "migrations", CPU_MIGRATIONS, "Moves of a task to another CPU"),
    SOFTWARE("cgroup-switches", NULL, CGROUP_SWITCHES, "Switches to a task of another cgroup"),
    SOFTWARE("alignment-faults", NULL, ALIGNMENT_FAULTS, "Unaligned accesses that the kernel fixed up"),
    SOFTWARE("emulation-faults", NULL, EMULATION_FAULTS, "Instructions that the kernel emulated"),
    SOFTWARE("dummy", NULL, DUMMY, "Counts nothing"),
    HARDWARE("cycles", "cpu-cycles", CPU_CYCLES, "Core cycles while not halted", "cpu_cycles"),
    HARDWARE("instructions", NULL, INSTRUCTIONS, "Instructions retired", "inst_retired"),
    HARDWARE("ref-cycles", NULL, REF_CPU_CYCLES, "Cycles at the nominal frequency while not halted", NULL),
    HARDWARE("bus-cycles", NULL, BUS_CYCLES, "Cycles of the bus clock", "bus_cycles"),
    HARDWARE("branches", "branch-instructions", BRANCH_INSTRUCTIONS, "Branches retired", "br_retired"),
    HARDWARE("branch-misses", NULL, BRANCH_MISSES, "Branches mispredicted", "br_mis_pred"),
    HARDWARE("cache-references", NULL, CACHE_REFERENCES, "Cache accesses: last level on Intel, L2 on AMD, L1D on Arm",
             "l1d_cache"),
    HARDWARE("cache-misses", NULL, CACHE_MISSES, "Cache misses: last level on Intel, L2 on AMD, L1D on Arm",
             "l1d_cache_refill"),
    HARDWARE("stalled-cycles-frontend", "idle-cycles-frontend", STALLED_CYCLES_FRONTEND,
             "Cycles in which the front end delivered nothing", "stall_frontend"),
    HARDWARE("stalled-cycles-backend", "idle-cycles-backend", STALLED_CYCLES_BACKEND,
             "Cycles in which the back end accepted nothing", "stall_backend"),
    {0},
};

enum {
    LOADS = 1 << PERF_COUNT_HW_CACHE_OP_READ,
    STORES = 1 << PERF_COUNT_HW_CACHE_OP_WRITE,
    PREFETCHES = 1 << PERF_COUNT_HW_CACHE_OP_PREFETCH,
};

static const struct {
    const char *name;
    unsigned operations;
} caches[] = {
    [PERF_COUNT_HW_CACHE_L1D] = {"L1-dcache", LOADS | STORES | PREFETCHES},
    [PERF_COUNT_HW_CACHE_L1I] = {"L1-icache", LOADS | PREFETCHES},
    [PERF_COUNT_HW_CACHE_LL] = {"LLC", LOADS | STORES | PREFETCHES},
    [PERF_COUNT_HW_CACHE_DTLB] = {"dTLB", LOADS | STORES | PREFETCHES},
    [PERF_COUNT_HW_CACHE_ITLB] = {"iTLB", LOADS},
    [PERF_COUNT_HW_CACHE_BPU] = {"branch", LOADS},
    [PERF_COUNT_HW_CACHE_NODE] = {"node", LOADS | STORES | PREFETCHES},
};

/* By operation, then by result. */
static const char *const cache_suffixes[][2] = {
    {"loads", "load-misses"}, {"stores", "store-misses"}, {"prefetches", "prefetch-misses"}};

#define CACHE_EVENTS (LENGTH_OF(caches) * LENGTH_OF(cache_suffixes) * 2)

/* Takes a number below CACHE_EVENTS, and gives NULL for a combination that makes no sense. */
static char *cache_event(size_t number, uint64_t *ret_config)
{
    size_t result = number % 2, operation = number / 2 % LENGTH_OF(cache_suffixes);
    size_t cache = number / 2 / LENGTH_OF(cache_suffixes);
    if (!(caches[cache].operations & 1U << operation))
        return NULL;
    *ret_config = cache | operation << 8 | result << 16;
    return xasprintf("%s-%s", caches[cache].name, cache_suffixes[operation][result]);
}

void builtin_cache_names(Strings *names)
{
    for (size_t number = 0; number < CACHE_EVENTS; number++) {
        char *name = cache_event(number, &(uint64_t){0});
        if (name)
            ARRAY_PUSH(*names, name);
    }
}

char *builtin_name(uint32_t type, uint64_t config)
{
    for (const Builtin *builtin = builtins; builtin->name; builtin++)
        if (builtin->type == type && builtin->config == config)
            return xstrdup(builtin->name);
    for (size_t number = 0; type == PERF_TYPE_HW_CACHE && number < CACHE_EVENTS; number++) {
        uint64_t its;
        SCOPED(free) char *name = cache_event(number, &its);
        if (name && its == config)
            return STEAL(name);
    }
    return NULL;
}

bool builtin_find(const char *name, Builtin *ret)
{
    for (const Builtin *builtin = builtins; builtin->name; builtin++)
        if (text_equal(name, builtin->name) || text_equal(name, builtin->alias)) {
            *ret = *builtin;
            return true;
        }
    for (size_t number = 0; strchr(name, '-') && number < CACHE_EVENTS; number++) {
        uint64_t config;
        SCOPED(free) char *cache_name = cache_event(number, &config);
        if (cache_name && strcasecmp(name, cache_name) == 0) {
            *ret = (Builtin){.type = PERF_TYPE_HW_CACHE, .config = config};
            return true;
        }
    }
    return false;
}

#define NO_SUCH_STATE "this CPU has no such sleep state; see 'pmuctl events cstate'"
#define SEE_TOPDOWN "; 'pmuctl metrics topdown' says whether other events give top-down here"
#define NO_SUCH_REGISTER "the CPU or the hypervisor hides this register; run on bare metal"

const CommonEvents common_events[] = {
    {"cpu", "slots topdown-retiring topdown-bad-spec topdown-fe-bound topdown-be-bound",
     "Pipeline slots, top-down level 1",
     "it needs Intel Ice Lake or later, and in a virtual machine the whole PMU" SEE_TOPDOWN},
    {"cpu", "topdown-heavy-ops topdown-br-mispredict topdown-fetch-lat topdown-mem-bound",
     "Pipeline slots, top-down level 2", "it needs Intel Sapphire Rapids or later" SEE_TOPDOWN},
    {"cpu",
     "topdown-total-slots topdown-slots-issued topdown-slots-retired topdown-fetch-bubbles topdown-recovery-bubbles",
     "Pipeline slots, top-down level 1", "only Intel cores before Ice Lake have it" SEE_TOPDOWN},
    {"msr", "tsc", "Ticks of the time stamp counter", NO_SUCH_REGISTER},
    {"msr", "aperf mperf", "Cycles at the actual (aperf) or nominal (mperf) frequency while awake", NO_SUCH_REGISTER},
    {"msr", "smi", "System management interrupts", NO_SUCH_REGISTER},
    {"msr", "irperf pperf ptsc cpu_thermal_margin", "A model-specific register", NO_SUCH_REGISTER},
    {"power", "energy-pkg energy-cores energy-ram energy-gpu energy-psys", "Energy used",
     "this CPU does not meter that domain; see 'pmuctl events energy'"},
    {"cstate_core", "c1-residency c3-residency c6-residency c7-residency", "TSC ticks that a core spent asleep",
     NO_SUCH_STATE},
    {"cstate_pkg", "c2-residency c3-residency c6-residency c7-residency c8-residency c9-residency c10-residency",
     "TSC ticks that a package spent asleep", NO_SUCH_STATE},
    {"uncore_imc", "cas_count_read cas_count_write", "Traffic between a memory controller and DRAM",
     "this model names its memory traffic otherwise; try -M memory"},
    {0},
};

const CommonEvents *common_event_find(const char *pmu, const char *name)
{
    for (const CommonEvents *common = common_events; common->pmu; common++) {
        if (pmu && !text_equal(pmu, common->pmu))
            continue;
        SCOPED(strings_done) Strings names = {0};
        strings_split(&names, common->names, " ");
        if (strings_contain(&names, name))
            return common;
    }
    return NULL;
}
