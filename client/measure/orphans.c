#include "client/measure/orphans.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>

#include "lib/clock.h"
#include "lib/file.h"
#include "lib/number.h"

/* A process in uninterruptible sleep may take any time to die. */
#define MAX_DYING_NS NS_PER_S
/* PF_EXITING and PF_SIGNALED, among the flags in /proc/PID/stat. */
#define FLAGS_OF_EXIT 0x404

typedef struct {
    pid_t parent;
    bool dead, dying;
} ChildState;

static ChildState read_state(pid_t pid)
{
    enum {
        STATE,
        PARENT,
        FLAGS = 6,
        THREADS = 17,
        PENDING = 28
    };
    SCOPED(free) char *path = xasprintf("/proc/%d/stat", pid), *text = NULL;
    SCOPED(strings_done) Strings fields = {0};
    int r = file_read(AT_FDCWD, path, &text);
    if (r == 0 && strrchr(text, ')'))
        strings_split(&fields, strrchr(text, ')') + 1, " ");
    /* With hidepid, that of a setuid child cannot be read. */
    if (fields.count <= PENDING)
        return (ChildState){0};
    /* The kernel turns each fatal signal into a pending SIGKILL. */
    return (ChildState){
        .parent = strtol(fields.items[PARENT], NULL, 10),
        .dead = fields.items[STATE][0] == 'Z' && strtol(fields.items[THREADS], NULL, 10) <= 1,
        .dying = strtoul(fields.items[FLAGS], NULL, 10) & FLAGS_OF_EXIT ||
                 strtoul(fields.items[PENDING], NULL, 10) & 1UL << (SIGKILL - 1),
    };
}

static void list_children(ChildList *children)
{
    SCOPED(free) char *text = NULL;
    SCOPED(strings_done) Strings numbers = {0};
    /* A kernel without CONFIG_PROC_CHILDREN lacks this file. */
    bool is_listed = file_read(AT_FDCWD, "/proc/thread-self/children", &text) == 0;
    if (is_listed)
        strings_split(&numbers, text, " ");
    else
        directory_list("/proc", &numbers);
    children->count = 0;
    ARRAY_FOREACH (number, numbers) {
        int64_t pid;
        int r = number_parse(*number, 1, INT32_MAX, &pid, NULL);
        if (r == 0 && (is_listed || read_state(pid).parent == getpid()))
            ARRAY_PUSH(*children, (pid_t)pid);
    }
}

void orphans_begin_run(ChildList *earlier)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    list_children(earlier);
}

bool orphans_note_exit(ChildList *earlier, pid_t pid)
{
    size_t before = earlier->count;
    ARRAY_REMOVE(*earlier, pid);
    return earlier->count == before;
}

typedef struct {
    size_t living, dying, dead;
} OrphanCount;

/* Sends the signal, which may be 0, to those that live. */
static OrphanCount count_orphans(const ChildList *earlier, int signal)
{
    ChildList children = {0};
    list_children(&children);
    ARRAY_FOREACH (pid, *earlier)
        ARRAY_REMOVE(children, *pid);
    OrphanCount count = {0};
    ARRAY_FOREACH (pid, children) {
        ChildState state = read_state(*pid);
        count.dead += state.dead;
        count.dying += !state.dead && state.dying;
        count.living += !state.dead && !state.dying;
        if (signal != 0 && !state.dead)
            kill(*pid, signal);
    }
    free(children.items);
    return count;
}

/* When an orphan dies its own children become pmuctl's, perhaps just after the list was read. So it looks until it
 * finds no orphan that has died since the last look. Returns whether any is left. */
static bool wait_for_orphans(const ChildList *earlier, int signal)
{
    int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + MAX_DYING_NS;
    for (size_t dead = 0; clock_ns(CLOCK_MONOTONIC) < deadline_ns;) {
        OrphanCount count = count_orphans(earlier, signal);
        if (count.living > 0 && signal == 0)
            return true;
        if (count.living + count.dying > 0)
            poll(NULL, 0, 1);
        else if (count.dead == dead)
            return false;
        dead = count.dead;
    }
    return true;
}

bool orphans_remain(const ChildList *earlier)
{
    return wait_for_orphans(earlier, 0);
}

void orphans_kill(const ChildList *earlier)
{
    wait_for_orphans(earlier, SIGKILL);
}
