#include "tests/sim/scenario.h"

#include <err.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "lib/text.h"

static CpuSet parse_cpus(const json_t *cpus)
{
    CpuSet set = {0};
    for (size_t i = 0; i < json_array_size(cpus); i++)
        cpuset_add(&set, json_integer_value(json_array_get(cpus, i)));
    return set;
}

static CpuSet get_cpus(const json_t *object, const char *key)
{
    return parse_cpus(json_object_get(object, key));
}

static double get_number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static SimPmu parse_pmu(const json_t *json)
{
    const char *kind = json_get_string(json, "kind");
    const json_t *valid = json_object_get(json, "valid"), *domains = json_object_get(json, "domains");
    SimPmu pmu = {
        .name = json_get_string(json, "name"),
        .type = json_get_integer(json, "type"),
        .kind = text_equal(kind, "core")     ? PMU_CORE
                : text_equal(kind, "uncore") ? PMU_UNCORE
                                             : PMU_SOFTWARE,
        .cpus = get_cpus(json, "cpus"),
        .counters = json_get_integer(json, "counters"),
        .held = json_get_integer(json, "held"),
        .narrow_counters = json_get_integer(json, "narrow_counters"),
        .read_ns = json_get_integer(json, "read_ns"),
        .filter_mask = json_get_integer(json, "filter_mask"),
        .saturates = json_get_bool(json, "saturates"),
        .filters = json_get_bool(json, "filters"),
        .checks_fit = json_get_bool(json, "checks_fit"),
        .topdown = json_get_bool(json, "topdown"),
        .by_cpu = json_get_bool(json, "by_cpu"),
        .by_high_bits = json_get_bool(json, "by_high_bits"),
        .valid = json_is_array(valid) ? valid : NULL,
        .fixed = json_object_get(json, "fixed"),
        .fixed_only = json_object_get(json, "fixed_only"),
        .narrow = json_object_get(json, "narrow"),
        .generic = json_object_get(json, "generic"),
    };
    for (size_t i = 0; i < json_array_size(domains); i++)
        ARRAY_PUSH(pmu.domains, parse_cpus(json_array_get(domains, i)));
    return pmu;
}

static Load parse_load(const json_t *json)
{
    return (Load){
        .cgroup = json_get_string(json, "cgroup"),
        .pid = json_get_integer(json, "pid"),
        .cpus = get_cpus(json, "cpus"),
        .share = get_number(json, "share"),
        .runs_ns = json_object_get(json, "runs_ns") ? json_get_integer(json, "runs_ns") : -1,
    };
}

static Rate parse_rate(const json_t *json)
{
    return (Rate){
        .type = json_get_integer(json, "type"),
        .config = {json_get_integer(json, "config"), json_get_integer(json, "config1"),
                   json_get_integer(json, "config2")},
        .cpus = get_cpus(json, "cpus"),
        .cgroup = json_get_string(json, "cgroup"),
        .pid = json_get_integer(json, "pid"),
        .per_second = get_number(json, "per_second"),
        .kernel_share = get_number(json, "kernel_share"),
        .gauge = json_get_bool(json, "gauge"),
    };
}

static Scenario *parse_scenario(json_t *json)
{
    Scenario scenario = {
        .json = json,
        .written_ns = json_get_integer(json, "written_ns"),
        .wall_step_ns = json_get_integer(json, "wall_step_ns"),
        .suspended_ns = json_get_integer(json, "suspended_ns"),
        .stalled_ns = json_get_integer(json, "stalled_ns"),
        .cgroup_root = json_get_string(json, "cgroup_root"),
        .possible = get_cpus(json, "possible"),
        .online = get_cpus(json, "online"),
        .unplugs = json_object_get(json, "unplugs"),
        .fault = json_object_get(json, "fault"),
    };
    size_t i;
    const json_t *item;
    json_array_foreach (json_object_get(json, "pmus"), i, item)
        ARRAY_PUSH(scenario.pmus, parse_pmu(item));
    json_array_foreach (json_object_get(json, "loads"), i, item)
        ARRAY_PUSH(scenario.loads, parse_load(item));
    json_array_foreach (json_object_get(json, "rates"), i, item)
        ARRAY_PUSH(scenario.rates, parse_rate(item));
    return xmemdup(&scenario, sizeof(scenario));
}

const char *scenario_path(void)
{
    const char *path = getenv("PMUD_SIM");
    if (!path)
        errx(EXIT_FAILURE, "PMUD_SIM must name a scenario; see tests/support/simulation.py");
    return path;
}

Scenario *scenario_read_changed(void)
{
    /* The writer gives each version a later modification time, whatever the file system's clock says. */
    static struct timespec seen;
    struct stat status;
    if (stat(scenario_path(), &status) < 0)
        err(EXIT_FAILURE, "cannot read %s", scenario_path());
    if (status.st_mtim.tv_sec == seen.tv_sec && status.st_mtim.tv_nsec == seen.tv_nsec)
        return NULL;
    seen = status.st_mtim;

    json_error_t error;
    json_t *json = json_load_file(scenario_path(), 0, &error);
    if (!json)
        errx(EXIT_FAILURE, "cannot read %s: %s", scenario_path(), error.text);
    return parse_scenario(json);
}

void scenario_free(Scenario *scenario)
{
    ARRAY_FOREACH (pmu, scenario->pmus)
        free(pmu->domains.items);
    free(scenario->pmus.items);
    free(scenario->loads.items);
    free(scenario->rates.items);
    json_decref(scenario->json);
    free(scenario);
}

const SimPmu *scenario_pmu(const Scenario *scenario, uint32_t type)
{
    ARRAY_FOREACH (pmu, scenario->pmus)
        if (pmu->type == type)
            return pmu;
    return NULL;
}

const Rate *scenario_rate(const Scenario *scenario, uint32_t type, const uint64_t config[3], int cpu, const Load *load)
{
    static const Rate none;
    for (size_t i = scenario->rates.count; i-- > 0;) {
        const Rate *rate = &scenario->rates.items[i];
        if (rate->type == type && memcmp(rate->config, config, sizeof(rate->config)) == 0 &&
            cpuset_has(&rate->cpus, cpu) && (rate->pid < 0 || rate->pid == load->pid) &&
            (!rate->cgroup || cgroup_contains(rate->cgroup, load->cgroup)))
            return rate;
    }
    return &none;
}

int64_t scenario_unplugs(const Scenario *scenario, int cpu)
{
    return json_integer_value(json_array_get(scenario->unplugs, cpu));
}

bool configs_contain(const json_t *configs, uint64_t config)
{
    for (size_t i = 0; i < json_array_size(configs); i++)
        if ((uint64_t)json_integer_value(json_array_get(configs, i)) == config)
            return true;
    return false;
}

int64_t sim_pmu_generic(const SimPmu *pmu, uint32_t type, uint64_t config)
{
    char key[48];
    snprintf(key, sizeof(key), "%" PRIu32 ":%" PRIu64, type, config);
    const json_t *own = json_object_get(pmu->generic, key);
    return own ? json_integer_value(own) : -1;
}

bool cgroup_contains(const char *ancestor, const char *path)
{
    const char *rest = path ? text_after(path, ancestor) : NULL;
    return rest && (!*rest || *rest == '/' || text_equal(ancestor, "/"));
}
