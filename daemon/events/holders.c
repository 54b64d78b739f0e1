#include "events/holders.h"

#include <ctype.h>

#include "host/process.h"
#include "host/sysroot.h"
#include "lib/clock.h"
#include "lib/text.h"

/* A busy server has millions of descriptors. */
#define MAX_SEARCH_NS (2 * NS_PER_S)

static int count_perf_descriptors(pid_t pid)
{
    SCOPED(free) char *path = sysroot_path("/proc/%d/fd", pid);
    SCOPED(closedir) DIR *folder = opendir(path);
    if (!folder)
        return -errno;
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        char target[32] = "";
        if (readlinkat(dirfd(folder), entry->d_name, target, sizeof(target) - 1) < 0 && errno == EACCES)
            return -EACCES;
        count += text_equal(target, "anon_inode:[perf_event]");
    }
    return count;
}

json_t *holders_find(uid_t viewer, bool *ret_complete)
{
    json_t *holders = json_array();
    SCOPED(strings_done) Strings names = {0};
    *ret_complete = sysroot_list(&names, "/proc") == 0;
    int64_t deadline = clock_ns(CLOCK_MONOTONIC) + MAX_SEARCH_NS;
    ARRAY_FOREACH (name, names) {
        pid_t pid = isdigit((unsigned char)**name) ? strtol(*name, NULL, 10) : 0;
        if (pid == 0 || pid == getpid())
            continue;
        bool may_look = clock_ns(CLOCK_MONOTONIC) < deadline && (viewer == 0 || process_belongs_to(pid, viewer) == 1);
        int count = may_look ? count_perf_descriptors(pid) : -EACCES;
        *ret_complete &= count != -EACCES;
        if (count <= 0)
            continue;
        SCOPED(free) char *command = sysroot_read("/proc/%d/comm", pid);
        json_array_append_new(
            holders, json_pack("{si so si}", "pid", pid, "command", json_text(command ?: "?"), "events", count));
    }
    return holders;
}
