/* A watch ends with its first event, and the check that follows sets it again before it looks at the file. So no change
 * is missed, and a file that is rewritten without pause costs one check in each MIN_PERIOD_NS. */
#include "watch/renames.h"

#include <sys/inotify.h>

#include "lib/clock.h"
#include "lib/log.h"
#include "lib/text.h"

#define MIN_PERIOD_NS (250 * NS_PER_MS)
/* For a file that cannot be watched. */
#define POLL_PERIOD_NS NS_PER_MINUTE
/* The watches count against root's limit. */
#define MAX_WATCHES_OF_USER 256
#define NEVER INT64_MAX

typedef struct {
    Cgroup *cgroup; /* It holds a reference. */
    char *id, *name;
} WatchedContainer;

typedef struct {
    NameSource source;
    int descriptor; /* Of its folder's watch, which other files may share, or -1. */
    int64_t checked_ns, due_ns;
    ARRAY(WatchedContainer) containers;
} WatchedFile;

struct RenameWatch {
    int fd;    /* -1 until there is something to watch. */
    Map files; /* By path. */
    int64_t due_ns;
};

RenameWatch *rename_watch_new(void)
{
    return xmemdup(&(RenameWatch){.fd = -1, .due_ns = NEVER}, sizeof(RenameWatch));
}

static void watched_container_done(WatchedContainer *container)
{
    cgroup_unref(container->cgroup);
    free(container->id);
    free(container->name);
}

static void watched_file_free(WatchedFile *file)
{
    ARRAY_FOREACH (container, file->containers)
        watched_container_done(container);
    free(file->containers.items);
    runtime_file_done(&file->source.file);
    free(file);
}

void rename_watch_free(RenameWatch *watch)
{
    MAP_FOREACH (entry, &watch->files)
        watched_file_free(entry->value);
    map_done(&watch->files);
    close_scoped(&watch->fd);
    free(watch);
}

int rename_watch_fd(const RenameWatch *watch)
{
    return watch->fd;
}

void rename_watch_add(RenameWatch *watch, Cgroup *cgroup, RuntimeAnswer *answer)
{
    NameSource *source = &answer->container.source;
    if (!source->file.path)
        return;
    WatchedFile *file = map_get_named(&watch->files, source->file.path);
    if (!file) {
        file = xmemdup(&(WatchedFile){.source = *source, .descriptor = -1}, sizeof(*file));
        *source = (NameSource){0};
        map_put_named(&watch->files, file->source.file.path, file);
    }
    WatchedContainer *place = NULL;
    ARRAY_FOREACH (known, file->containers)
        place = known->cgroup == cgroup ? known : place;
    place = place ?: ARRAY_PUSH(file->containers, (WatchedContainer){.cgroup = cgroup_ref(cgroup)});
    free(EXCHANGE(place->id, xstrdup(answer->id)));
    free(EXCHANGE(place->name, xstrdup(answer->container.container)));
    watch->due_ns = 0;
}

static void note_event(RenameWatch *watch, const struct inotify_event *event)
{
    MAP_FOREACH (entry, &watch->files) {
        WatchedFile *file = entry->value;
        if (file->descriptor != event->wd && !(event->mask & IN_Q_OVERFLOW))
            continue;
        file->descriptor = -1;
        file->due_ns = file->checked_ns + MIN_PERIOD_NS;
        watch->due_ns = MIN(watch->due_ns, file->due_ns);
    }
}

static void take_events(RenameWatch *watch)
{
    char events[4096] __attribute__((aligned(__alignof__(struct inotify_event))));
    ssize_t size = watch->fd < 0 ? 0 : read(watch->fd, events, sizeof(events));
    for (ssize_t offset = 0; offset < size;) {
        const struct inotify_event *event = (const struct inotify_event *)(events + offset);
        note_event(watch, event);
        offset += sizeof(*event) + event->len;
    }
}

static bool is_over_limit(const RenameWatch *watch, uid_t user)
{
    size_t count = 0;
    for (MapEntry *entry = user ? map_next(&watch->files, NULL) : NULL; entry; entry = map_next(&watch->files, entry)) {
        const WatchedFile *file = entry->value;
        count += file->source.file.owner.user == user && file->descriptor >= 0;
    }
    return count >= MAX_WATCHES_OF_USER;
}

/* Runtimes replace these files. Logs beside them are written and stay open, which makes no event. */
static int set_watch(RenameWatch *watch, const RuntimeFile *file)
{
    if (watch->fd < 0)
        watch->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    SCOPED(close) int folder = runtime_file_find_folder(file);
    if (watch->fd < 0 || folder < 0 || is_over_limit(watch, file->owner.user))
        return -1;
    SCOPED(free) char *path = xasprintf("/proc/self/fd/%d", folder);
    return inotify_add_watch(watch->fd, path, IN_MOVED_TO | IN_CLOSE_WRITE | IN_ONLYDIR | IN_ONESHOT);
}

/* Drops the containers that are gone. With `changed` it moves there those whose name is not the one in `names`. */
static void drop_containers(WatchedFile *file, const json_t *names, CgroupList *changed)
{
    size_t kept = 0;
    ARRAY_FOREACH (container, file->containers) {
        bool gone = container->cgroup->gone_ns != 0;
        if (!gone && (!changed || text_equal(json_get_string(names, container->id), container->name))) {
            file->containers.items[kept++] = *container;
            continue;
        }
        if (!gone)
            ARRAY_PUSH(*changed, cgroup_ref(container->cgroup));
        watched_container_done(container);
    }
    file->containers.count = kept;
}

static void check_file(RenameWatch *watch, WatchedFile *file, int64_t now_ns, CgroupList *changed)
{
    RuntimeFile *on_disk = &file->source.file;
    file->checked_ns = now_ns;
    file->due_ns = now_ns + MIN_PERIOD_NS;
    int64_t began_ns = clock_ns(CLOCK_MONOTONIC);
    bool has_time = file_owner_charge(on_disk->owner.user, began_ns);
    if (!has_time)
        return;
    file->descriptor = set_watch(watch, on_disk);
    file->due_ns = file->descriptor < 0 ? now_ns + POLL_PERIOD_NS : NEVER;
    bool differs = runtime_file_check(on_disk);
    if (differs) {
        log_debug("%s has changed, so a container may have been renamed", on_disk->path);
        /* One reading of a list tells which of its containers need no lookup. */
        SCOPED(json_decref) json_t *names = file->source.is_list ? container_list_read(on_disk) : NULL;
        drop_containers(file, names, changed);
    }
    file_owner_charge(on_disk->owner.user, began_ns);
}

static void forget_file(RenameWatch *watch, WatchedFile *file)
{
    map_remove_named(&watch->files, file->source.file.path);
    bool shared = false;
    MAP_FOREACH (entry, &watch->files)
        shared |= ((const WatchedFile *)entry->value)->descriptor == file->descriptor;
    if (file->descriptor >= 0 && !shared)
        inotify_rm_watch(watch->fd, file->descriptor);
    watched_file_free(file);
}

int64_t rename_watch_check(RenameWatch *watch, int64_t now_ns, CgroupList *changed)
{
    take_events(watch);
    if (now_ns < watch->due_ns)
        return watch->due_ns;
    watch->due_ns = NEVER;
    ARRAY(WatchedFile *) unused = {0};
    MAP_FOREACH (entry, &watch->files) {
        WatchedFile *file = entry->value;
        drop_containers(file, NULL, NULL);
        if (file->containers.count > 0 && file->due_ns <= now_ns)
            check_file(watch, file, now_ns, changed);
        if (file->containers.count == 0)
            ARRAY_PUSH(unused, file);
        else
            watch->due_ns = MIN(watch->due_ns, file->due_ns);
    }
    ARRAY_FOREACH (file, unused)
        forget_file(watch, *file);
    free(unused.items);
    return watch->due_ns;
}
