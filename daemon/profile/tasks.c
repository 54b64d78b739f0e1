#include "profile/tasks.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/sysmacros.h>

#include "lib/file.h"
#include "profile/proc_folder.h"

ProfiledProcess *tasks_process(Tasks *tasks, pid_t pid)
{
    ProfiledProcess *process = map_get(&tasks->processes, pid);
    if (!process) {
        process = xmemdup(&(ProfiledProcess){.pid = pid}, sizeof(*process));
        map_put(&tasks->processes, pid, process);
    }
    return process;
}

Thread *tasks_thread(Tasks *tasks, pid_t pid, pid_t tid)
{
    Thread *thread = map_get(&tasks->threads, tid);
    if (!thread) {
        thread = xmemdup(&(Thread){.pid = pid, .tid = tid}, sizeof(*thread));
        map_put(&tasks->threads, tid, thread);
    }
    return thread;
}

Binary *process_generated_code(ProfiledProcess *process)
{
    if (!process->generated)
        process->generated = binary_for_generated_code(process->pid);
    return process->generated;
}

static void add_mapping(Tasks *tasks, ProfiledProcess *process, const MappedFile *file)
{
    SCOPED(binary_unref) Binary *binary = binaries_find(&tasks->binaries, process->pid, file);
    Mapping mapping = {file->start, file->end, file->offset, binary ?: process_generated_code(process)};
    process->address_space = address_space_with(process->address_space, mapping);
}

/* 55d0c0a00000-55d0c0a20000 r-xp 00002000 fe:00 1234   /usr/bin/cat */
static void add_listed_mapping(Tasks *tasks, ProfiledProcess *process, char *line)
{
    MappedFile file;
    file.start = strtoull(line, &line, 16);
    file.end = strtoull(line + 1, &line, 16);
    if (strlen(line) < strlen(" r-xp ") || line[3] != 'x')
        return;
    file.offset = strtoull(line + strlen(" r-xp "), &line, 16);
    unsigned major = strtoul(line, &line, 16), minor = strtoul(line + 1, &line, 16);
    file.device = makedev(major, minor);
    file.inode = strtoull(line, &line, 10);
    line[strcspn(line, "\n")] = '\0';
    file.path = line + strspn(line, " ");
    if (file.start < INT64_MAX)
        add_mapping(tasks, process, &file);
}

AddressSpace *tasks_address_space(Tasks *tasks, ProfiledProcess *process)
{
    if (process->address_space)
        return process->address_space;
    process->address_space = address_space_new();
    SCOPED(close) int proc = proc_folder_open(process->pid);
    int fd = proc < 0 ? -1 : openat(proc, "maps", O_RDONLY | O_CLOEXEC);
    SCOPED(fclose) FILE *maps = fd < 0 ? NULL : fdopen(fd, "r");
    SCOPED(free) char *line = NULL;
    for (size_t size = 0; maps && getline(&line, &size, maps) > 0;)
        add_listed_mapping(tasks, process, line);
    return process->address_space;
}

const char *thread_command(Thread *thread)
{
    if (!thread->command[0]) {
        SCOPED(free) char *path = xasprintf("/proc/%d/comm", thread->tid);
        SCOPED(free) char *text = NULL;
        file_read(AT_FDCWD, path, &text);
        snprintf(thread->command, sizeof(thread->command), "%s", text && *text ? text : "[unknown]");
    }
    return thread->command;
}

static void replace_address_space(ProfiledProcess *process, AddressSpace *address_space)
{
    address_space_unref(EXCHANGE(process->address_space, address_space));
    binary_unref(STEAL(process->generated));
}

Thread *tasks_note_fork(Tasks *tasks, pid_t parent_pid, pid_t parent_tid, pid_t pid, pid_t tid)
{
    Thread *thread = tasks_thread(tasks, pid, tid);
    *thread = (Thread){.pid = pid, .tid = tid};
    memcpy(thread->command, thread_command(tasks_thread(tasks, parent_pid, parent_tid)), COMMAND_SIZE);
    if (pid == tid) {
        ProfiledProcess *parent = tasks_process(tasks, parent_pid), *child = tasks_process(tasks, pid);
        replace_address_space(child, parent->address_space ? address_space_ref(parent->address_space) : NULL);
        child->chosen = parent->chosen;
        child->gone = false;
    }
    return thread;
}

void tasks_note_exec(Tasks *tasks, pid_t pid)
{
    replace_address_space(tasks_process(tasks, pid), address_space_new());
}

void tasks_note_mapping(Tasks *tasks, pid_t pid, const MappedFile *file)
{
    ProfiledProcess *process = tasks_process(tasks, pid);
    if (process->address_space)
        add_mapping(tasks, process, file);
}

static bool exists(pid_t tid)
{
    return kill(tid, 0) == 0 || errno != ESRCH;
}

void tasks_invalidate(Tasks *tasks)
{
    MAP_FOREACH (entry, &tasks->processes) {
        ProfiledProcess *process = entry->value;
        if (exists(process->pid))
            replace_address_space(process, NULL);
    }
}

static void process_free(ProfiledProcess *process)
{
    replace_address_space(process, NULL);
    free(process);
}

/* Returns true once two sweeps in a row have found the task gone. After the first, the rings may still hold its
 * records. */
static bool is_over(pid_t tid, bool *gone)
{
    bool was_gone = *gone;
    *gone = !exists(tid);
    return was_gone && *gone;
}

void tasks_sweep(Tasks *tasks)
{
    ARRAY(pid_t) over = {0};
    MAP_FOREACH (entry, &tasks->threads) {
        Thread *thread = entry->value;
        if (is_over(thread->tid, &thread->gone))
            ARRAY_PUSH(over, thread->tid);
    }
    ARRAY_FOREACH (tid, over)
        free(map_remove(&tasks->threads, *tid));
    over.count = 0;
    MAP_FOREACH (entry, &tasks->processes) {
        ProfiledProcess *process = entry->value;
        if (is_over(process->pid, &process->gone))
            ARRAY_PUSH(over, process->pid);
    }
    ARRAY_FOREACH (pid, over)
        process_free(map_remove(&tasks->processes, *pid));
    free(over.items);
    binaries_sweep(&tasks->binaries);
}

void tasks_done(Tasks *tasks)
{
    MAP_FOREACH (entry, &tasks->processes)
        process_free(entry->value);
    MAP_FOREACH (entry, &tasks->threads)
        free(entry->value);
    map_done(&tasks->processes);
    map_done(&tasks->threads);
    binaries_done(&tasks->binaries);
}
