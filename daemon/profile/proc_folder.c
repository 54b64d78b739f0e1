#include "profile/proc_folder.h"

#include <fcntl.h>

#include "host/task.h"

int proc_folder_follow(int folder, const char *entry)
{
    return folder < 0 ? -1 : openat(folder, entry, O_PATH | O_CLOEXEC);
}

static int open_if_running(pid_t tid)
{
    SCOPED(free) char *path = xasprintf("/proc/%d", tid);
    SCOPED(close) int folder = open(path, O_PATH | O_CLOEXEC);
    SCOPED(close) int root = proc_folder_follow(folder, "root");
    return root < 0 ? -1 : STEAL_FD(folder);
}

int proc_folder_open(pid_t pid)
{
    int folder = open_if_running(pid);
    if (folder >= 0)
        return folder;
    SCOPED(pids_done) Pids threads = task_list_threads(pid);
    for (size_t i = 0; folder < 0 && i < threads.count; i++)
        folder = open_if_running(threads.items[i]);
    return folder;
}
