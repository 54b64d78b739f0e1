#include "tests/unit/fake_cgroups.h"

#include <ftw.h>

#include "host/sysroot.h"
#include "lib/clock.h"
#include "lib/file.h"

static char root[64];
_Atomic int64_t fake_now_ns = NS_PER_HOUR;

int64_t clock_ns(clockid_t clock __attribute__((unused)))
{
    return fake_now_ns;
}

void put(const char *directory, const char *name, const char *text)
{
    SCOPED(free) char *path = sysroot_path("%s/%s", directory, name);
    assert_int_equal(directory_create_for(path, 0700), 0);
    SCOPED(fclose) FILE *file = fopen(path, "we");
    assert_non_null(file);
    fputs(text, file);
}

void set_file(const char *cgroup, const char *name, const char *text)
{
    SCOPED(free) char *directory = xasprintf(MOUNT "%s", cgroup);
    put(directory, "cgroup.procs", "");
    put(directory, name, text);
}

void set_stall(const char *cgroup, int some_us)
{
    SCOPED(free) char *text = xasprintf("some avg10=0.00 total=%d\nfull avg10=0.00 total=0\n", some_us);
    set_file(cgroup, "cpu.pressure", text);
}

static int remove_entry(const char *path, const struct stat *status __attribute__((unused)),
                        int type __attribute__((unused)), struct FTW *walk __attribute__((unused)))
{
    return remove(path);
}

int remove_below(const char *directory)
{
    SCOPED(free) char *path = sysroot_path("%s", directory);
    return nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

int make_tree(void **state __attribute__((unused)))
{
    strcpy(root, "/tmp/pmud-cgroups-XXXXXX");
    if (!mkdtemp(root))
        return -1;
    sysroot_set(root);
    put("/proc/self", "mountinfo", V2_LINE);
    set_stall("/system.slice", 0);
    set_stall("/system.slice/nginx.service", 0);
    return 0;
}

int remove_tree(void **state __attribute__((unused)))
{
    return remove_below("");
}
