#include "host/host.h"

#include <inttypes.h>
#include <sys/utsname.h>

#include "host/block.h"
#include "host/shortage.h"
#include "host/sysroot.h"
#include "host/tsc.h"
#include "host/tunables.h"
#include "lib/text.h"

/* The first processor's lines of /proc/cpuinfo. Reading on would make the kernel ask every CPU for its frequency. */
static json_t *read_cpuinfo(void)
{
    json_t *fields = json_object();
    SCOPED(free) char *path = sysroot_path("/proc/cpuinfo");
    SCOPED(fclose) FILE *file = fopen(path, "re");
    shortage_note(file ? 0 : -errno);
    SCOPED(free) char *line = NULL;
    size_t capacity = 0;
    while (file && getline(&line, &capacity, file) > 1) {
        SCOPED(strings_done) Strings parts = {0};
        strings_split(&parts, line, ":");
        if (parts.count >= 2)
            json_object_set_new(fields, parts.items[0], json_text(parts.items[1]));
    }
    return fields;
}

static unsigned long cpuinfo_number(const json_t *cpuinfo, const char *key)
{
    const char *text = json_get_string(cpuinfo, key);
    return text ? strtoul(text, NULL, 0) : 0;
}

static char *read_cpuid(const json_t *cpuinfo, int first_cpu)
{
    const char *vendor = json_get_string(cpuinfo, "vendor_id");
    if (vendor)
        return xasprintf("%s-%lu-%lX-%lX", vendor, cpuinfo_number(cpuinfo, "cpu family"),
                         cpuinfo_number(cpuinfo, "model"), cpuinfo_number(cpuinfo, "stepping"));

    int64_t midr = sysroot_read_number(-1, "/sys/devices/system/cpu/cpu%d/regs/identification/midr_el1", first_cpu);
    return midr < 0 ? xstrdup("unknown") : xasprintf("0x%016" PRIx64, midr);
}

static bool has_flag(const json_t *cpuinfo, const char *flag)
{
    SCOPED(strings_done) Strings flags = {0};
    strings_split(&flags, json_get_string(cpuinfo, "flags") ?: "", " ");
    return strings_contain(&flags, flag);
}

static const char *given_name;

void host_set_name(const char *name)
{
    given_name = name;
}

int host_read(const char *cpuid, Host **ret, Error *error)
{
    SCOPED(host_free) Host *host = xcalloc(1, sizeof(*host));
    shortage_forget();
    int r = topology_read(&host->topology, error);
    if (r < 0)
        return r;
    pmus_read(&host->topology.possible, &host->pmus);

    struct utsname names = {0};
    uname(&names);
    host->hostname = xstrdup(given_name) ?: sysroot_read("/proc/sys/kernel/hostname") ?: xstrdup(names.nodename);
    host->kernel = sysroot_read("/proc/sys/kernel/osrelease") ?: xstrdup(names.release);
    host->boot_id = sysroot_read("/proc/sys/kernel/random/boot_id") ?: xstrdup("");

    SCOPED(json_decref) json_t *cpuinfo = read_cpuinfo();
    host->cpuid = cpuid ? xstrdup(cpuid) : read_cpuid(cpuinfo, MAX(cpuset_next(&host->topology.online, 0), 0));
    host->model = xstrdup(json_get_string(cpuinfo, "model name") ?: host->cpuid);
    host->is_virtual = has_flag(cpuinfo, "hypervisor");
    host->tsc_hz = tsc_frequency();
    r = shortage_check(error);
    if (r == 0)
        *ret = STEAL(host);
    return r;
}

void host_free(Host *host)
{
    if (!host)
        return;
    free(host->hostname);
    free(host->kernel);
    free(host->boot_id);
    free(host->model);
    free(host->cpuid);
    topology_done(&host->topology);
    pmus_done(&host->pmus);
    free(host);
}

static json_t *describe_place(const CpuPlace *place)
{
    int cache = topology_read_last_cache(place->cpu);
    return json_pack("{si si si si si so*}", "cpu", place->cpu, "core", place->core, "die", place->die, "socket",
                     place->socket, "node", place->node, "llc", cache < 0 ? NULL : json_integer(cache));
}

json_t *host_describe(const Host *host)
{
    const Topology *topology = &host->topology;
    json_t *cpus = json_array(), *pmus = json_array();
    SCOPED(strings_done) Strings disks = {0};
    block_list_disks(&disks);
    ARRAY_FOREACH (place, topology->places)
        json_array_append_new(cpus, describe_place(place));
    ARRAY_FOREACH (pmu, host->pmus)
        json_array_append_new(pmus, json_text(pmu->name));

    return json_pack("{so so so so so sb si si si sb so so so so}", "hostname", json_text(host->hostname), "kernel",
                     json_text(host->kernel), "model", json_text(host->model), "cpuid", json_text(host->cpuid),
                     "tsc_hz", host->tsc_hz ? json_integer(host->tsc_hz) : json_null(), "virtual", host->is_virtual,
                     "sockets", topology->sockets, "nodes", topology->nodes, "cores", topology->cores, "smt",
                     topology->smt, "cpus", cpus, "disks", json_from_strings(&disks), "pmus", pmus, "tunables",
                     tunables_describe(&host->pmus));
}
