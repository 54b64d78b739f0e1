#include "client/display/column_facts.h"

#include "lib/text.h"

#define CLOCK (TRAIT_CLOCK | TRAIT_CPU_TIME | TRAIT_CPU_USE)
#define PRESSURE (TRAIT_PRESSURE | TRAIT_SHARE)
#define THROTTLING (TRAIT_THROTTLING | TRAIT_SHARE)
#define OF_EXIT (TRAIT_NOT_PERF | TRAIT_OF_RUN | TRAIT_OF_EXIT)

const ColumnFacts column_facts[] = {
    {"task-clock", CLOCK, .shown_by = "cpus_busy"},
    {"cpu-clock", CLOCK, .shown_by = "cpu_utilization"},
    {"cpu.own", .traits = TRAITS_OWN_TIME | TRAIT_CPU_USE},
    {"cpu.busy", TRAIT_CPU_TIME | TRAIT_NOT_PERF, .shown_by = "cpu_utilization"},
    {"cpu.kernel", .traits = TRAIT_CPU_TIME | TRAIT_NOT_PERF},

    {"cpu_utilization", TRAIT_METRIC | TRAIT_UTILIZATION, "CPU utilization", "BUSY", .shown_by = "cpus_busy"},
    {"cpus_busy", TRAIT_METRIC | TRAIT_CPU_USE, "CPUs busy", .heading = "CPUS"},
    {"own_cpus_busy", TRAIT_METRIC | TRAIT_CPU_USE | TRAIT_OWN_USE, "Own CPUs", .heading = "OWN"},
    {"psi.cpu.some", PRESSURE, "CPU pressure", "CPUWAIT", .resource = "cpu"},
    {"cpu.wait", TRAIT_CPU_WAIT, "Wait for a CPU", .heading = "WAITED"},
    {"ipc", TRAIT_METRIC, "Instructions per cycle", .heading = "IPC"},
    {"cpu_frequency", TRAIT_METRIC, "Clock rate", .heading = "GHZ"},
    {"psi.memory.some", PRESSURE, "Memory pressure", "MEMWAIT", .resource = "memory"},
    {"psi.io.some", PRESSURE, "I/O pressure", "IOWAIT", .resource = "io"},
    {"cpu.throttled", THROTTLING, "Throttled by quota", .heading = "THROTTL"},
    {"memory.current", TRAIT_CGROUP_MEMORY, "Memory in use", .heading = "MEMORY"},
    {"memory.rss", TRAIT_RESIDENT, "Resident memory", .heading = "RSS"},
    {"context_switch_rate", TRAIT_METRIC, "Context switches", .heading = "CSW/s"},
    {"page_fault_rate", TRAIT_METRIC, "Page faults", .heading = "FAULT/s"},
    {"io.read", .title = "Disk reads", .heading = "READ/s"},
    {"io.write", .title = "Disk writes", .heading = "WRITE/s"},
    {"llc_mpki", .title = "Last-level cache misses"},
    {"memory_bandwidth_total", .title = "Memory bandwidth"},
    {"kernel_share", .title = "Time in the kernel"},
    {"package_power", .title = "Package power"},
    {"process.execs", .title = "Execs", .heading = "EXEC/s"},
    {"process.forks", .title = "Forks", .heading = "FORK/s"},
    {"memory.available", TRAIT_VITAL | TRAIT_AVAILABLE_MEMORY, "Available memory", .heading = "AVAIL"},
    {"swap.used", TRAIT_VITAL | TRAIT_SWAP_USED, "Swap in use", .heading = "SWAP"},
    {"swap.in", TRAIT_VITAL | TRAIT_SWAP_IN, .title = "Swapped in"},
    {"swap.out", TRAIT_VITAL, .title = "Swapped out"},
    {"oom.kills", TRAIT_OOM_KILLS, "OOM kills", .heading = "OOMKILL"},
    {"cpu.steal", TRAIT_VITAL | TRAIT_STEAL | TRAIT_CPU_TIME | TRAIT_NOT_PERF, "Stolen time", .heading = "STEAL"},
    {"cpu.irq", TRAIT_VITAL | TRAIT_INTERRUPTS | TRAIT_CPU_TIME | TRAIT_NOT_PERF, "Time in interrupts",
     .heading = "IRQ"},
    {"disk.busy", TRAIT_OF_DISK | TRAIT_SHARE | TRAIT_DEVICE_LOAD, "Disk busy", .heading = "BUSY"},
    {"disk.read", TRAIT_OF_DISK, "Read from the disk", .heading = "READ/s"},
    {"disk.write", TRAIT_OF_DISK, "Written to the disk", .heading = "WRITE/s"},
    {"disk.ops", .title = "Disk requests", .heading = "OPS/s"},
    {"disk.wait", .title = "Time in disk requests"},
    {"net.received", TRAIT_DEVICE_LOAD, "Received", .heading = "IN/s"},
    {"net.sent", TRAIT_DEVICE_LOAD, "Sent", .heading = "OUT/s"},
    {"net.dropped", .title = "Packets dropped", .heading = "DROP/s"},

    {"psi.cpu.full", .traits = PRESSURE},
    {"psi.memory.full", .traits = PRESSURE},
    {"psi.io.full", .traits = PRESSURE},
    {"cpu.throttled_own", THROTTLING, .shown_by = "cpu.throttled"},
    {"cpu_pressure", .shown_by = "psi.cpu.some"},
    {"memory_pressure", .shown_by = "psi.memory.some"},
    {"io_pressure", .shown_by = "psi.io.some"},
    {"context-switches", .heading = "CSW/s", .shown_by = "context_switch_rate"},
    {"page-faults", TRAIT_ALL_FAULTS, .heading = "FAULT/s", .shown_by = "page_fault_rate"},
    {"faults", .traits = TRAIT_ALL_FAULTS},
    {"minor-faults", .traits = TRAIT_MINOR_FAULTS},
    {"cpu-migrations", .heading = "MIGR/s", .shown_by = "cpu_migration_rate"},
    {"major-faults", TRAIT_MAJOR_FAULTS, .heading = "MAJFL/s", .shown_by = "major_fault_rate"},
    {"cycles", TRAIT_CYCLES, .alias = "cpu-cycles"},
    {"cpu-cycles", .traits = TRAIT_CYCLES},
    {"cpu_cycles", .traits = TRAIT_CYCLES},
    {"instructions", .traits = TRAIT_INSTRUCTIONS},
    {"inst_retired", .traits = TRAIT_INSTRUCTIONS},
    {"cache-misses", .traits = TRAIT_CACHE_MISSES},
    {"LLC-load-misses", .traits = TRAIT_CACHE_MISSES},
    {"longest_lat_cache.miss", .traits = TRAIT_CACHE_MISSES},
    {"ll_cache_miss_rd", .traits = TRAIT_CACHE_MISSES},
    {"branches", .alias = "branch-instructions"},

    {"wall-clock", .traits = TRAIT_NOT_PERF | TRAIT_OF_RUN | TRAIT_ELAPSED},
    {"user-time", .traits = OF_EXIT | TRAIT_CPU_TIME},
    {"system-time", .traits = OF_EXIT | TRAIT_CPU_TIME},
    {"maxrss", .traits = OF_EXIT},
    {0},
};

/* clang-format off */
const char *const leading_columns[] = {
    "cpus_busy", "cpu_utilization", "ipc", "psi.cpu.some", "cpu.wait", "cpu.throttled", "psi.memory.some",
    "psi.io.some", "memory.current", "cpu_frequency", "context_switch_rate", "page_fault_rate", "io.read",
    "io.write", "cpu_pressure", "memory_pressure", "io_pressure", "disk.busy", "disk.read", "disk.write", NULL};

const char *const leading_task_columns[] = {
    "cpus_busy", "ipc", "cpu.wait", "memory.rss", "io.read", "io.write", "process.execs", NULL};

const char *const default_columns[] = {
    "context_switch_rate", "page_fault_rate", "cpus_busy", "cpu_utilization", "ipc", "cpu_frequency", "cpu-clock",
    "task-clock", "context-switches", "cpu-migrations", "page-faults", "major-faults", "cycles", "instructions", NULL};

const char *const minor_columns[] = {
    "cpu-clock", "task-clock", "context-switches", "page-faults", "cpu-migrations", "major-faults", "cpu.busy",
    "cpu.throttled_own", "psi.cpu.full", "psi.memory.full", "psi.io.full",
    "cpu.steal", "cpu.irq", "swap.in", "swap.out", "swap.used",
    "cpu.wait_neighbours", "cpu.wait_self", "cpu.wait_quota", "cpu.wait_kernel", "cpu.wait_steal",
    "cpu.wait_unattributed", "cpu.waits_over_1ms", "cpu.waits_over_10ms", "cpu.waits_over_100ms", NULL};
/* clang-format on */

const SummaryColumn summary_columns[] = {
    {"cpu_utilization", " busy"}, {"ipc", " IPC"},       {"psi.cpu.some", " waiting: cpu"},
    {"psi.memory.some", "mem"},   {"psi.io.some", "io"}, {0},
};

const char *column_with(ColumnTraits traits)
{
    const ColumnFacts *facts = column_facts;
    while (facts->name && (facts->traits & traits) != traits)
        facts++;
    assert(facts->name);
    return facts->name;
}

const char *column_of_pressure(const char *resource)
{
    const ColumnFacts *facts = column_facts;
    while (facts->name && !text_equal(facts->resource, resource))
        facts++;
    assert(facts->name);
    return facts->name;
}

/* Only the first `length` bytes of the name count. */
static const ColumnFacts *find_facts(const char *name, size_t length)
{
    const ColumnFacts *facts = column_facts;
    while (facts->name && (strncmp(facts->name, name, length) != 0 || facts->name[length] != '\0'))
        facts++;
    return facts;
}

const ColumnFacts *column_facts_of(const char *name)
{
    return find_facts(name, strlen(name));
}

static const ColumnFacts *facts_without_modifiers(const char *name)
{
    return find_facts(name, strcspn(name, ":#"));
}

static bool is_listed(const char *const *list, const char *name)
{
    while (*list && !text_equal(*list, name))
        list++;
    return *list;
}

bool column_is_leading(const char *name)
{
    return is_listed(leading_columns, name);
}

bool column_is_minor(const char *name)
{
    return is_listed(minor_columns, name);
}

bool column_is_default(const char *name)
{
    return is_listed(default_columns, name);
}

bool column_is_always_recorded(const char *name)
{
    const ColumnFacts *facts = column_facts_of(name);
    bool known = column_is_minor(name) || (facts->name && !(facts->traits & TRAIT_CACHE_MISSES));
    return known && strchr(name, '.');
}

bool column_is(const char *name, ColumnTraits traits)
{
    assert(traits != 0);
    return (facts_without_modifiers(name)->traits & traits) == traits;
}

bool column_is_better(const char *name, const char *best, ColumnTraits traits)
{
    return column_is(name, traits) && (!best || facts_without_modifiers(name) < facts_without_modifiers(best));
}

const char *layout_work_column(const json_t *layout, bool own)
{
    const char *own_time = NULL, *clock = NULL, *cycles = NULL;
    size_t i;
    const json_t *column;
    json_array_foreach (json_object_get(layout, "columns"), i, column) {
        const char *name = json_get_string(column, "name");
        if (json_get_string(column, "unsupported"))
            continue;
        if (own && column_is_better(name, own_time, TRAITS_OWN_TIME))
            own_time = name;
        if (column_is_better(name, clock, TRAIT_CLOCK))
            clock = name;
        if (column_is_better(name, cycles, TRAIT_CYCLES))
            cycles = name;
    }
    return own_time ?: clock ?: cycles;
}

bool session_ever_had(const json_t *shown, ColumnTraits traits)
{
    size_t i, j;
    const json_t *layout, *column;
    json_array_foreach (json_object_get(shown, "layouts"), i, layout)
        json_array_foreach (json_object_get(layout, "columns"), j, column)
            if (column_is(json_get_string(column, "name"), traits) && !json_get_string(column, "unsupported"))
                return true;
    return false;
}

bool session_ever_had_processes(const json_t *shown)
{
    return session_ever_had(shown, TRAIT_RESIDENT) ||
           json_get_bool(json_object_get(json_object_get(shown, "session"), "spec"), "processes");
}

const char *column_modifiers(const char *name, const char *event)
{
    const char *rest = text_after(name, event), *alias = column_facts_of(event)->alias;
    if (!rest && alias)
        rest = text_after(name, alias);
    return rest && (!*rest || *rest == ':') ? rest : NULL;
}

bool column_is_user_mode_of(const char *name, const char *event)
{
    return text_equal(text_after(name, event), ":u");
}

bool column_is_part_of(const char *name, const char *event)
{
    const char *slash = strchr(name, '/'), *rest = text_after(slash ? slash + 1 : name, event);
    return rest && *rest == (slash ? '/' : ':');
}

size_t event_name_length(const char *name)
{
    const char *mark = strrchr(name, '#');
    return mark && mark[1] && !mark[1 + strspn(mark + 1, "0123456789")] ? (size_t)(mark - name) : strlen(name);
}

json_t *column_describe(const char *name)
{
    static const struct {
        ColumnTraits trait;
        const char *word;
    } words[] = {{TRAIT_CPU_TIME, "cpu_time"},  {TRAIT_CPU_USE, "cpu_use"}, {TRAIT_UTILIZATION, "utilization"},
                 {TRAIT_OWN_USE, "own_use"},    {TRAIT_SHARE, "share"},     {TRAIT_VITAL, "vital"},
                 {TRAIT_OOM_KILLS, "oom_kills"}};
    json_t *traits = json_array();
    for (size_t i = 0; i < LENGTH_OF(words); i++)
        if (column_is(name, words[i].trait))
            json_array_append_new(traits, json_string(words[i].word));

    const ColumnFacts *facts = column_facts_of(name);
    json_t *description =
        json_pack("{so ss* ss*}", "traits", traits, "title", facts->title, "resource", facts->resource);
    if (facts->title)
        json_object_set_new(description, "rank", json_integer(facts - column_facts));
    return description;
}
