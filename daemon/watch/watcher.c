/* The tree is kept current by the hook's notices once any subscription has loaded the hook, and by inotify until then.
 * Under lockdown=confidentiality the notices lack names, and both are used. With lookups alone nothing follows the
 * tree, and a lookup that fails scans it.
 *
 * Nothing that can take long is done under `lock`, which ticks take: runtimes' files are read by the name worker, and
 * programs are loaded, attached and freed under `setup_lock` alone. */
#include "watch/watcher.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "lib/clock.h"
#include "lib/log.h"
#include "lib/text.h"
#include "lib/thread.h"
#include "watch/name_worker.h"
#include "watch/notify.h"

typedef struct {
    NameWorker *names;
    int stop_fd, poll_fd;
    pthread_t thread;
    bool has_thread;
    unsigned counting; /* Subscriptions with WATCH_COUNTS. */

    pthread_mutex_t lock; /* Guards the contents of all below. The pointers change only under both locks. */
    CgroupTree *tree;
    CgroupNotifier *notifier;
    Hook *hook;
    SharedCounts *counts;
    CpuSet filling; /* The CPUs whose tables are filling. */
    uint64_t notices_lost;
    ARRAY(Subscription *) subscriptions;
} Watcher;

struct Subscription {
    Watcher *watcher;
    WatchLevel level;
    int changes_fd;
    CgroupChanges changes; /* Under the watcher's lock, as is the reader. */
    CountReader *reader;
};

static pthread_mutex_t setup_lock = PTHREAD_MUTEX_INITIALIZER;
static Watcher *the_watcher;

static void announce(Watcher *watcher, CgroupChangeKind kind, Cgroup *cgroup)
{
    ASSERT_LOCKED(&watcher->lock);
    ARRAY_FOREACH (item, watcher->subscriptions) {
        Subscription *subscription = *item;
        if (subscription->level < WATCH_CHANGES)
            continue;
        ARRAY_PUSH(subscription->changes, (CgroupChange){kind, cgroup_ref(cgroup)});
        if (subscription->changes.count == 1)
            eventfd_write(subscription->changes_fd, 1);
    }
}

static void on_tree_change(void *observer, Cgroup *cgroup)
{
    Watcher *watcher = observer;
    if (watcher->notifier)
        cgroup_notifier_observe(watcher->notifier, cgroup);
    if (!cgroup->gone_ns && cgroup->names.from_runtime)
        name_worker_ask(watcher->names, cgroup);
    announce(watcher, cgroup->gone_ns ? CGROUP_REMOVED : CGROUP_ADDED, cgroup);
}

static void on_notice(void *context, const HookNotice *notice)
{
    Watcher *watcher = context;
    if (notice->kind == HOOK_NOTICE_TABLE_FILLING)
        cpuset_add(&watcher->filling, notice->cpu);
    else if (notice->kind == HOOK_NOTICE_WOKEN)
        shared_counts_add_woken(watcher->counts, notice->cpu, notice->cgroup);
    else if (notice->kind == HOOK_NOTICE_OOM_KILL)
        shared_counts_add_oom_kill(watcher->counts, notice);
    else if (notice->kind == HOOK_NOTICE_REMOVED)
        cgroup_tree_remove_id(watcher->tree, notice->cgroup);
    else if (*notice->name)
        cgroup_tree_add_made(watcher->tree, notice->parent, notice->cgroup, notice->name);
    else
        cgroup_tree_add_nameless(watcher->tree, notice->parent, notice->cgroup);
}

static bool update_names(Watcher *watcher, Cgroup *cgroup)
{
    bool changed = cgroup_update_names(cgroup);
    if (changed) {
        log_debug("cgroup %s is '%s'", cgroup->path, cgroup->names.label ?: "");
        announce(watcher, CGROUP_NAMED, cgroup);
    }
    return changed;
}

/* What lies below a container is named after it. */
static void update_names_below(Watcher *watcher, Cgroup *cgroup)
{
    for (Cgroup *child = LIST_FIRST(&cgroup->children); child; child = LIST_NEXT(child, siblings)) {
        update_names(watcher, child);
        update_names_below(watcher, child);
    }
}

static void take_names(Watcher *watcher)
{
    SCOPED(found_names_done) FoundNamesList answers = name_worker_take(watcher->names);
    ARRAY_FOREACH (found, answers) {
        found->names = EXCHANGE(found->cgroup->runtime_names, found->names);
        bool changed = update_names(watcher, found->cgroup);
        if (changed)
            update_names_below(watcher, found->cgroup);
    }
}

static void update_tree_until(Watcher *watcher, int64_t deadline_ns)
{
    ASSERT_LOCKED(&watcher->lock);
    if (watcher->hook)
        hook_take_notices(watcher->hook);
    if (watcher->notifier)
        cgroup_notifier_update(watcher->notifier, deadline_ns);
    take_names(watcher);
}

static void update_tree(void *watcher)
{
    update_tree_until(watcher, INT64_MAX);
}

static void update(Watcher *watcher, int64_t deadline_ns)
{
    if (watcher->tree->removed.count > 0)
        cgroup_tree_expire_ids(watcher->tree, shared_counts_flushed_ns(watcher->counts));
    update_tree_until(watcher, deadline_ns);
    if (!watcher->hook)
        return;
    uint64_t lost_before = EXCHANGE(watcher->notices_lost, hook_totals(watcher->hook).notices_lost);
    if (watcher->notices_lost != lost_before) {
        log_debug("scanning the cgroup tree, since notices of changes to it were lost");
        cgroup_tree_scan(watcher->tree);
    }
    while (cpuset_count(&watcher->filling) > 0) {
        CpuSet filling = EXCHANGE(watcher->filling, (CpuSet){0});
        shared_counts_flush(watcher->counts, &filling);
    }
}

/* Sessions update the tree themselves when they tick. This does so in between, however long their intervals are. */
static void *run(void *argument)
{
    Watcher *watcher = argument;
    for (;;) {
        struct epoll_event event = {.data.fd = -1};
        epoll_wait(watcher->poll_fd, &event, 1, NOTIFIER_SCAN_PERIOD_S * 1000);
        if (event.data.fd == watcher->stop_fd)
            return NULL;
        LOCK_SCOPE(&watcher->lock);
        update(watcher, /* deadline_ns */ 0);
    }
}

static int poll_for(const Watcher *watcher, int fd, Error *error)
{
    struct epoll_event event = {.events = EPOLLIN, .data.fd = fd};
    if (fd >= 0 && epoll_ctl(watcher->poll_fd, EPOLL_CTL_ADD, fd, &event) < 0)
        return error_set(error, -errno, "cannot follow the cgroups: %m");
    return 0;
}

static void watcher_free(Watcher *watcher)
{
    if (watcher->has_thread) {
        eventfd_write(watcher->stop_fd, 1);
        pthread_join(watcher->thread, NULL);
    }
    shared_counts_free(watcher->counts);
    hook_free(watcher->hook);
    cgroup_notifier_free(watcher->notifier);
    name_worker_free(watcher->names);
    cgroup_tree_free(watcher->tree);
    close_scoped(&watcher->stop_fd);
    close_scoped(&watcher->poll_fd);
    free(watcher->subscriptions.items);
    free(watcher);
}
DEFINE_SCOPED(Watcher, watcher_free)

static int watcher_new(Watcher **ret, Error *error)
{
    SCOPED(watcher_free) Watcher *watcher = xcalloc(1, sizeof(*watcher));
    pthread_mutex_init(&watcher->lock, NULL);
    watcher->stop_fd = eventfd(0, EFD_CLOEXEC);
    watcher->poll_fd = watcher->stop_fd < 0 ? -1 : epoll_create1(EPOLL_CLOEXEC);
    if (watcher->poll_fd < 0)
        return error_set(error, -errno, "cannot follow the cgroups: %m");
    int r = cgroup_tree_new(&watcher->tree, error) ?: name_worker_new(&watcher->names, error);
    r = r ?: poll_for(watcher, watcher->stop_fd, error);
    r = r ?: poll_for(watcher, name_worker_fd(watcher->names), error);
    if (r < 0)
        return r;
    watcher->tree->observe = on_tree_change;
    watcher->tree->observer = watcher;
    r = thread_start(&watcher->thread, "watcher", run, watcher);
    if (r < 0)
        return error_set(error, r, "cannot start a thread to follow the cgroups: %s", strerror(-r));
    watcher->has_thread = true;
    *ret = STEAL(watcher);
    return 0;
}

static int start_notifier(Watcher *watcher, Error *error)
{
    LOCK_SCOPE(&watcher->lock);
    log_debug("following the cgroup tree with inotify");
    CgroupNotifier *notifier = cgroup_notifier_new(watcher->tree);
    int r = poll_for(watcher, cgroup_notifier_fd(notifier), error);
    if (r < 0) {
        cgroup_notifier_free(notifier);
        return r;
    }
    watcher->notifier = notifier;
    cgroup_tree_scan(watcher->tree);
    return 0;
}

/* Returns the notifier that the hook replaces, if any. */
static CgroupNotifier *adopt_hook(Watcher *watcher, Hook *hook, unsigned cpus)
{
    LOCK_SCOPE(&watcher->lock);
    /* What happens from here on is in the hook's notices. */
    if (watcher->notifier)
        cgroup_notifier_update(watcher->notifier, INT64_MAX);
    if (!watcher->notifier || cgroup_notifier_failure(watcher->notifier))
        cgroup_tree_scan(watcher->tree);
    watcher->hook = hook;
    watcher->counts = shared_counts_new(hook, cpus, watcher->tree, update_tree, watcher);
    return hook_reads_names(hook) ? STEAL(watcher->notifier) : NULL;
}

static int load_hook(Watcher *watcher, unsigned cpus, Error *error)
{
    if (!watcher->tree->mount.unified)
        return error_set(error, -EOPNOTSUPP, "the perf_event controller is on cgroup v1, and the program needs v2");
    SCOPED(hook_free) Hook *hook = NULL;
    int r = hook_new(cpus, on_notice, watcher, &hook, error);
    if (r == 0 && !hook_reads_names(hook) && !watcher->notifier)
        r = start_notifier(watcher, error);
    r = r ?: poll_for(watcher, hook_notice_fd(hook), error);
    if (r < 0)
        return r;
    cgroup_notifier_free(adopt_hook(watcher, STEAL(hook), cpus));
    return 0;
}

static bool is_followed(const Watcher *watcher)
{
    return watcher->hook || watcher->notifier;
}

static int prepare_for(Watcher *watcher, const WatchRequest *request, Error *error)
{
    ASSERT_LOCKED(&setup_lock);
    if (request->level == WATCH_CHANGES && !is_followed(watcher))
        return start_notifier(watcher, error);
    if (request->level != WATCH_COUNTS || watcher->counting > 0)
        return 0;
    int r = watcher->hook ? 0 : load_hook(watcher, request->cpus, error);
    return r ?: hook_attach_scheduler(watcher->hook, error);
}

static void add_subscription(Watcher *watcher, Subscription *subscription, const WatchRequest *request,
                             CgroupList *existing)
{
    LOCK_SCOPE(&watcher->lock);
    if (!is_followed(watcher))
        cgroup_tree_scan(watcher->tree);
    update(watcher, INT64_MAX);
    cgroup_tree_list(watcher->tree, existing);
    /* A runtime may have named or renamed a container since it was last asked. */
    if (watcher->subscriptions.count > 0) {
        name_worker_cancel(watcher->names);
        ARRAY_FOREACH (cgroup, *existing)
            if ((*cgroup)->names.from_runtime)
                name_worker_ask(watcher->names, *cgroup);
    }
    ARRAY_PUSH(watcher->subscriptions, subscription);
    if (request->level == WATCH_COUNTS) {
        subscription->reader = count_reader_new(watcher->counts, request->row_words, request->processes);
        watcher->counting++;
    }
}

static void end_watcher_if_unused(void)
{
    ASSERT_LOCKED(&setup_lock);
    if (the_watcher && the_watcher->subscriptions.count == 0)
        watcher_free(STEAL(the_watcher));
}

static int subscribe(Subscription *subscription, const WatchRequest *request, CgroupList *existing, Error *error)
{
    LOCK_SCOPE(&setup_lock);
    int r = the_watcher ? 0 : watcher_new(&the_watcher, error);
    r = r ?: prepare_for(the_watcher, request, error);
    if (r < 0) {
        end_watcher_if_unused();
        return r;
    }
    subscription->watcher = the_watcher;
    add_subscription(the_watcher, subscription, request, existing);
    return 0;
}

int watcher_subscribe(const WatchRequest *request, CgroupList *existing, Subscription **ret, Error *error)
{
    SCOPED(subscription_free) Subscription *subscription = xcalloc(1, sizeof(*subscription));
    subscription->level = request->level;
    subscription->changes_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (subscription->changes_fd < 0)
        return error_set(error, -errno, "cannot follow the cgroups: %m");
    int r = subscribe(subscription, request, existing, error);
    if (r < 0)
        return r;
    Watcher *watcher = subscription->watcher;
    name_worker_wait(watcher->names);
    LOCK_SCOPE(&watcher->lock);
    take_names(watcher);
    *ret = STEAL(subscription);
    return 0;
}

static void unsubscribe(Subscription *subscription)
{
    Watcher *watcher = subscription->watcher;
    LOCK_SCOPE(&setup_lock);
    pthread_mutex_lock(&watcher->lock);
    ARRAY_REMOVE(watcher->subscriptions, subscription);
    if (subscription->reader)
        count_reader_free(subscription->reader);
    pthread_mutex_unlock(&watcher->lock);

    if (subscription->level == WATCH_COUNTS) {
        watcher->counting--;
        /* The rest of the hook stays for any other subscription, since its notices keep the tree current. */
        if (watcher->counting == 0)
            hook_detach_scheduler(watcher->hook);
    }
    end_watcher_if_unused();
}

void subscription_free(Subscription *subscription)
{
    if (!subscription)
        return;
    if (subscription->watcher)
        unsubscribe(subscription);
    ARRAY_FOREACH (change, subscription->changes)
        cgroup_unref(change->cgroup);
    free(subscription->changes.items);
    close_scoped(&subscription->changes_fd);
    free(subscription);
}

const CgroupMount *subscription_mount(const Subscription *subscription)
{
    return &subscription->watcher->tree->mount;
}

void subscription_add_notes(const Subscription *subscription, Strings *notes)
{
    Watcher *watcher = subscription->watcher;
    LOCK_SCOPE(&watcher->lock);
    int failure = watcher->notifier ? cgroup_notifier_failure(watcher->notifier) : 0;
    if (failure)
        strings_add_unique(notes,
                           "new cgroups are noticed up to %d s late, since inotify failed: %s; raise "
                           "fs.inotify.max_user_watches and max_user_instances",
                           NOTIFIER_SCAN_PERIOD_S, strerror(failure));
    if (subscription->reader && !hook_sees_moves(watcher->hook))
        strings_add_unique(notes, "this kernel has no tracepoint for interrupts between CPUs, so a running task "
                                  "that is moved counts for its old cgroup until its next switch");
}

Cgroup *subscription_find_id(Subscription *subscription, uint64_t id)
{
    Watcher *watcher = subscription->watcher;
    LOCK_SCOPE(&watcher->lock);
    if (!map_get(&watcher->tree->by_id, id)) {
        update(watcher, INT64_MAX);
        if (!is_followed(watcher))
            cgroup_tree_scan(watcher->tree);
    }
    Cgroup *cgroup = map_get(&watcher->tree->by_id, id);
    return cgroup && cgroup->id == id ? cgroup_ref(cgroup) : NULL;
}

Cgroup *subscription_find_path(Subscription *subscription, const char *path)
{
    Watcher *watcher = subscription->watcher;
    LOCK_SCOPE(&watcher->lock);
    Cgroup *cgroup = map_get_named(&watcher->tree->by_path, path);
    return cgroup ? cgroup_ref(cgroup) : NULL;
}

CgroupNames subscription_names(const Subscription *subscription, const Cgroup *cgroup)
{
    LOCK_SCOPE(&subscription->watcher->lock);
    return cgroup_names_copy(&cgroup->names);
}

int subscription_fd(const Subscription *subscription)
{
    return subscription->changes_fd;
}

void subscription_take_changes(Subscription *subscription, int64_t deadline_ns, CgroupChanges *changes)
{
    LOCK_SCOPE(&subscription->watcher->lock);
    update(subscription->watcher, deadline_ns);
    if (subscription->changes.count == 0)
        return;
    eventfd_t ignored;
    eventfd_read(subscription->changes_fd, &ignored);
    ARRAY_FOREACH (change, subscription->changes)
        ARRAY_PUSH(*changes, *change);
    free(subscription->changes.items);
    subscription->changes = (CgroupChanges){0};
}

int subscription_start_cpu(Subscription *subscription, int cpu, const HookCounter *counters, size_t count, Error *error)
{
    LOCK_SCOPE(&subscription->watcher->lock);
    return count_reader_start_cpu(subscription->reader, cpu, counters, count, error);
}

void subscription_stop_cpu(Subscription *subscription, int cpu)
{
    LOCK_SCOPE(&subscription->watcher->lock);
    count_reader_stop_cpu(subscription->reader, cpu);
}

bool subscription_mute_slow_reads(Subscription *subscription, bool muted)
{
    LOCK_SCOPE(&subscription->watcher->lock);
    return count_reader_mute(subscription->reader, muted);
}

HookCounts subscription_take_counts(Subscription *subscription)
{
    LOCK_SCOPE(&subscription->watcher->lock);
    return count_reader_take(subscription->reader);
}

bool subscription_counts_io(const Subscription *subscription)
{
    return hook_counts_io(subscription->watcher->hook);
}

bool subscription_counts_waits(const Subscription *subscription)
{
    return hook_counts_waits(subscription->watcher->hook);
}

char *subscription_find_executable(const Subscription *subscription, pid_t pid, uint64_t start_ns)
{
    return hook_find_executable(subscription->watcher->hook, pid, start_ns);
}
