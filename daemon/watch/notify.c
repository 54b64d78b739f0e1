#include "watch/notify.h"

#include <sys/inotify.h>

#include "host/sysroot.h"
#include "lib/clock.h"

struct CgroupNotifier {
    CgroupTree *tree;
    int fd;
    Map by_watch;
    int failure;
    int64_t scanned_ns;
};

void cgroup_notifier_observe(CgroupNotifier *notifier, Cgroup *cgroup)
{
    if (cgroup->gone_ns) {
        /* The kernel does not end the watch of a removed cgroup by itself. */
        if (map_get(&notifier->by_watch, cgroup->notify_watch) == cgroup) {
            map_remove(&notifier->by_watch, cgroup->notify_watch);
            inotify_rm_watch(notifier->fd, cgroup->notify_watch);
        }
        return;
    }
    SCOPED(free) char *top = sysroot_path("%s", notifier->tree->mount.point);
    SCOPED(free) char *path = xasprintf("%s%s", top, cgroup->path);
    int watch = inotify_add_watch(notifier->fd, path, IN_CREATE | IN_DELETE | IN_MOVE | IN_ONLYDIR | IN_DONT_FOLLOW);
    if (watch >= 0) {
        cgroup->notify_watch = watch;
        map_put(&notifier->by_watch, watch, cgroup);
    } else if (errno != ENOENT && errno != EACCES && notifier->failure == 0) {
        notifier->failure = errno;
    }
}

static void scan(CgroupNotifier *notifier)
{
    cgroup_tree_scan(notifier->tree);
    notifier->scanned_ns = clock_ns(CLOCK_MONOTONIC);
}

CgroupNotifier *cgroup_notifier_new(CgroupTree *tree)
{
    CgroupNotifier *notifier = xcalloc(1, sizeof(*notifier));
    notifier->tree = tree;
    notifier->scanned_ns = clock_ns(CLOCK_MONOTONIC);
    notifier->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (notifier->fd < 0)
        notifier->failure = errno;
    MAP_FOREACH (entry, &tree->by_path)
        cgroup_notifier_observe(notifier, entry->value);
    return notifier;
}

void cgroup_notifier_free(CgroupNotifier *notifier)
{
    if (!notifier)
        return;
    close_scoped(&notifier->fd);
    map_done(&notifier->by_watch);
    free(notifier);
}

int cgroup_notifier_failure(const CgroupNotifier *notifier)
{
    return notifier->failure;
}

int cgroup_notifier_fd(const CgroupNotifier *notifier)
{
    return notifier->fd;
}

static void handle_event(CgroupNotifier *notifier, const struct inotify_event *event)
{
    if (event->mask & IN_Q_OVERFLOW)
        scan(notifier);
    Cgroup *parent = map_get(&notifier->by_watch, event->wd);
    if (!parent || !(event->mask & IN_ISDIR) || event->len == 0)
        return;
    /* The event may be stale, so it only says where to look. A cgroup that was renamed has a past. */
    int64_t born_ns = event->mask & IN_MOVE ? 0 : clock_ns(CLOCK_MONOTONIC);
    cgroup_tree_scan_child(notifier->tree, parent, event->name, born_ns);
}

void cgroup_notifier_update(CgroupNotifier *notifier, int64_t deadline_ns)
{
    char events[4096] __attribute__((aligned(__alignof__(struct inotify_event))));
    for (ssize_t size; (size = read(notifier->fd, events, sizeof(events))) > 0;) {
        for (ssize_t offset = 0; offset < size;) {
            const struct inotify_event *event = (const struct inotify_event *)(events + offset);
            handle_event(notifier, event);
            offset += sizeof(*event) + event->len;
        }
        if (clock_ns(CLOCK_MONOTONIC) >= deadline_ns)
            return;
    }
    if (notifier->failure && clock_ns(CLOCK_MONOTONIC) - notifier->scanned_ns >= NOTIFIER_SCAN_PERIOD_S * NS_PER_S)
        scan(notifier);
}
