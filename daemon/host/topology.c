#include "host/topology.h"

#include <fcntl.h>

#include "host/sysroot.h"
#include "lib/text.h"

#define CPU_DIRECTORY "/sys/devices/system/cpu"

int topology_read_online(CpuSet *ret)
{
    return sysroot_read_cpus(ret, CPU_DIRECTORY "/online");
}

int topology_open_online(void)
{
    SCOPED(free) char *path = sysroot_path(CPU_DIRECTORY "/online");
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

int topology_reread_online(int fd, CpuSet *ret)
{
    char text[CPUSET_SIZE * sizeof("9999,")];
    ssize_t length = pread(fd, text, sizeof(text) - 1, 0);
    if (length < 0)
        return -errno;
    text[length] = '\0';
    text[strcspn(text, "\n")] = '\0';
    return cpuset_parse(text, ret, NULL) < 0 ? -EINVAL : 0;
}

/* The kernel writes -1, or no file, for a level that the machine does not have. */
static int read_id(int cpu, const char *name, int fallback)
{
    int id = sysroot_read_number(-1, CPU_DIRECTORY "/cpu%d/topology/%s", cpu, name);
    return id < 0 ? fallback : id;
}

static int read_node(int cpu)
{
    SCOPED(strings_done) Strings names = {0};
    sysroot_list(&names, "/sys/devices/system/node");
    ARRAY_FOREACH (name, names) {
        const char *number = text_after(*name, "node");
        CpuSet cpus;
        if (number && sysroot_read_cpus(&cpus, "/sys/devices/system/node/%s/cpulist", *name) == 0 &&
            cpuset_has(&cpus, cpu))
            return strtol(number, NULL, 10);
    }
    return 0;
}

CpuPlace topology_read_place(int cpu)
{
    return (CpuPlace){
        .cpu = cpu,
        .core = read_id(cpu, "core_id", cpu),
        .die = read_id(cpu, "die_id", 0),
        .socket = read_id(cpu, "physical_package_id", 0),
        .node = read_node(cpu),
    };
}

int topology_read_last_cache(int cpu)
{
    CpuSet sharing = {0};
    for (int index = 0, highest = 0;; index++) {
        int level = (int)sysroot_read_number(-1, CPU_DIRECTORY "/cpu%d/cache/index%d/level", cpu, index);
        if (level < 0)
            return cpuset_next(&sharing, 0);
        if (level <= highest)
            continue;
        highest = level;
        int r = sysroot_read_cpus(&sharing, CPU_DIRECTORY "/cpu%d/cache/index%d/shared_cpu_list", cpu, index);
        if (r < 0)
            return -1;
    }
}

static void count_levels(Topology *topology)
{
    ARRAY_FOREACH (place, topology->places) {
        bool new_socket = true, new_die = true, new_core = true, new_node = true;
        for (const CpuPlace *earlier = topology->places.items; earlier < place; earlier++) {
            bool same_socket = earlier->socket == place->socket, same_die = same_socket && earlier->die == place->die;
            new_socket &= !same_socket;
            new_die &= !same_die;
            new_core &= !(same_die && earlier->core == place->core);
            new_node &= earlier->node != place->node;
        }
        topology->sockets += new_socket;
        topology->dies += new_die;
        topology->cores += new_core;
        topology->nodes += new_node;
    }
    topology->smt = (size_t)topology->cores < topology->places.count;
}

int topology_read(Topology *ret, Error *error)
{
    Topology topology = {0};
    int r = topology_read_online(&topology.online);
    if (r < 0) {
        SCOPED(free) char *path = sysroot_path(CPU_DIRECTORY "/online");
        return error_set(error, r, "cannot read %s: %s", path, strerror(-r));
    }
    sysroot_read_cpus(&topology.possible, CPU_DIRECTORY "/possible");
    sysroot_read_cpus(&topology.present, CPU_DIRECTORY "/present");
    cpuset_unite(&topology.present, &topology.online);
    cpuset_unite(&topology.possible, &topology.present);

    CpuSet tickless = {0};
    sysroot_read_cpus(&topology.isolated, CPU_DIRECTORY "/isolated");
    sysroot_read_cpus(&tickless, CPU_DIRECTORY "/nohz_full");
    cpuset_unite(&topology.isolated, &tickless);

    CPUSET_FOREACH (cpu, &topology.online)
        ARRAY_PUSH(topology.places, topology_read_place(cpu));
    count_levels(&topology);
    *ret = topology;
    return 0;
}

void topology_done(Topology *topology)
{
    free(topology->places.items);
    *topology = (Topology){0};
}
