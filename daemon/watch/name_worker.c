#include "watch/name_worker.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "lib/clock.h"
#include "lib/log.h"
#include "lib/thread.h"
#include "watch/renames.h"

/* A runtime writes a container's name soon after it makes the cgroup, or never. */
#define MIN_RETRY_NS (50 * NS_PER_MS)
#define MAX_RETRY_NS NS_PER_MINUTE
#define MAX_WAIT_NS (2 * NS_PER_S)
/* A lookup that has taken this long is stuck. */
#define STUCK_NS (500 * NS_PER_MS)

typedef struct {
    Cgroup *cgroup; /* It holds a reference. */
    int64_t due_ns, retry_ns;
} NameRequest;

typedef ARRAY(NameRequest) NameRequests;

struct NameWorker {
    int answers_fd, wake_fd;
    RenameWatch *renames; /* Its thread's. */
    pthread_mutex_t lock; /* Guards all below. */
    pthread_cond_t changed;
    pthread_t thread;
    bool has_thread, stopping, abandoned;
    NameRequests due, later;
    int64_t lookup_began_ns; /* 0 between lookups. */
    FoundNamesList answers;
};

/* The kernel times the waits below, so clock_ns(), which tests replace, will not do. */
static int64_t kernel_time_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static void wait_until(NameWorker *worker, int64_t deadline_ns)
{
    struct timespec deadline = timespec_from_ns(deadline_ns);
    pthread_cond_clockwait(&worker->changed, &worker->lock, CLOCK_MONOTONIC, &deadline);
}

static void drop_requests(NameRequests *requests)
{
    ARRAY_FOREACH (request, *requests)
        cgroup_unref(request->cgroup);
    free(requests->items);
    *requests = (NameRequests){0};
}

void found_names_done(FoundNamesList *list)
{
    ARRAY_FOREACH (found, *list) {
        cgroup_unref(found->cgroup);
        runtime_names_done(&found->names);
    }
    free(list->items);
}

static void destroy(NameWorker *worker)
{
    drop_requests(&worker->due);
    drop_requests(&worker->later);
    found_names_done(&worker->answers);
    rename_watch_free(worker->renames);
    close(worker->answers_fd);
    close(worker->wake_fd);
    free(worker);
}

/* Runtimes' files are read between these two, without the lock. */
static void begin_reading(NameWorker *worker)
{
    worker->lookup_began_ns = kernel_time_ns();
    pthread_mutex_unlock(&worker->lock);
}

static void end_reading(NameWorker *worker)
{
    pthread_mutex_lock(&worker->lock);
    worker->lookup_began_ns = 0;
}

static void look_up(NameWorker *worker, NameRequest request)
{
    Cgroup *cgroup = request.cgroup;
    begin_reading(worker);
    log_debug("looking up %s", cgroup->path);
    SCOPED(runtime_answer_done) RuntimeAnswer answer = runtime_names_read(cgroup->path, cgroup->looked_up_label);
    rename_watch_add(worker->renames, cgroup, &answer);
    end_reading(worker);

    if (answer.names.names.count > 0) {
        free(EXCHANGE(cgroup->looked_up_label, xstrdup(answer.names.names.items[0])));
        ARRAY_PUSH(worker->answers, (FoundNames){cgroup, runtime_names_copy(&answer.names)});
        eventfd_write(worker->answers_fd, 1);
    } else if (answer.pending && !request.cgroup->gone_ns) {
        log_debug("no runtime has named the container in %s yet", request.cgroup->path);
        request.due_ns = kernel_time_ns() + request.retry_ns;
        request.retry_ns = MIN(2 * request.retry_ns, MAX_RETRY_NS);
        ARRAY_PUSH(worker->later, request);
    } else {
        cgroup_unref(request.cgroup);
    }
}

/* Returns when the next of the others is due. */
static int64_t promote_due_requests(NameWorker *worker)
{
    int64_t now_ns = kernel_time_ns(), next_ns = now_ns + NS_PER_DAY;
    size_t kept = 0;
    ARRAY_FOREACH (request, worker->later) {
        if (request->due_ns <= now_ns) {
            ARRAY_PUSH(worker->due, *request);
        } else {
            next_ns = MIN(next_ns, request->due_ns);
            worker->later.items[kept++] = *request;
        }
    }
    worker->later.count = kept;
    return next_ns;
}

/* Returns when the next check is due. */
static int64_t ask_about_renamed(NameWorker *worker)
{
    SCOPED(cgroup_list_done) CgroupList changed = {0};
    begin_reading(worker);
    int64_t next_ns = rename_watch_check(worker->renames, kernel_time_ns(), &changed);
    end_reading(worker);
    /* With a delay, which bounds how often a file that keeps changing is read. */
    ARRAY_FOREACH (cgroup, changed)
        ARRAY_PUSH(worker->later, (NameRequest){cgroup_ref(*cgroup), kernel_time_ns() + MIN_RETRY_NS, MIN_RETRY_NS});
    return next_ns;
}

static void wait_for_work(NameWorker *worker, int64_t deadline_ns)
{
    struct pollfd fds[] = {{.fd = worker->wake_fd, .events = POLLIN},
                           {.fd = rename_watch_fd(worker->renames), .events = POLLIN}};
    struct timespec timeout = timespec_from_ns(MAX(deadline_ns - kernel_time_ns(), 0));
    pthread_mutex_unlock(&worker->lock);
    ppoll(fds, LENGTH_OF(fds), &timeout, NULL);
    eventfd_t ignored;
    eventfd_read(worker->wake_fd, &ignored);
    pthread_mutex_lock(&worker->lock);
}

static void *run(void *argument)
{
    NameWorker *worker = argument;
    pthread_mutex_lock(&worker->lock);
    while (!worker->stopping) {
        if (worker->due.count > 0) {
            look_up(worker, worker->due.items[--worker->due.count]);
            continue;
        }
        int64_t check_ns = ask_about_renamed(worker);
        pthread_cond_broadcast(&worker->changed);
        int64_t retry_ns = promote_due_requests(worker);
        if (worker->due.count == 0 && !worker->stopping)
            wait_for_work(worker, MIN(check_ns, retry_ns));
    }
    bool abandoned = worker->abandoned;
    pthread_cond_broadcast(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
    if (abandoned)
        destroy(worker);
    return NULL;
}

int name_worker_new(NameWorker **ret, Error *error)
{
    SCOPED(close) int answers_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int wake_fd = answers_fd < 0 ? -1 : eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wake_fd < 0)
        return error_set(error, -errno, "cannot follow the cgroups: %m");
    NameWorker *worker = xcalloc(1, sizeof(*worker));
    worker->answers_fd = STEAL_FD(answers_fd);
    worker->wake_fd = wake_fd;
    worker->renames = rename_watch_new();
    pthread_mutex_init(&worker->lock, NULL);
    pthread_cond_init(&worker->changed, NULL);
    *ret = worker;
    return 0;
}

void name_worker_free(NameWorker *worker)
{
    if (!worker)
        return;
    pthread_mutex_lock(&worker->lock);
    worker->stopping = true;
    eventfd_write(worker->wake_fd, 1);
    while (worker->lookup_began_ns && kernel_time_ns() < worker->lookup_began_ns + STUCK_NS)
        wait_until(worker, worker->lookup_began_ns + STUCK_NS);
    bool abandoned = worker->lookup_began_ns != 0;
    worker->abandoned = abandoned;
    pthread_t thread = worker->thread;
    pthread_mutex_unlock(&worker->lock);
    if (abandoned) {
        pthread_detach(thread);
        return;
    }
    if (worker->has_thread)
        pthread_join(thread, NULL);
    destroy(worker);
}

/* Those for the cgroups that are gone, or for those that are not. */
static void drop_due_requests(NameWorker *worker, bool gone)
{
    size_t kept = 0;
    ARRAY_FOREACH (request, worker->due) {
        if ((request->cgroup->gone_ns != 0) == gone)
            cgroup_unref(request->cgroup);
        else
            worker->due.items[kept++] = *request;
    }
    worker->due.count = kept;
}

void name_worker_ask(NameWorker *worker, Cgroup *cgroup)
{
    LOCK_SCOPE(&worker->lock);
    /* While a lookup is stuck, only the cgroups that still exist keep their place, so the queue stays bounded. */
    bool stuck = worker->lookup_began_ns && kernel_time_ns() - worker->lookup_began_ns > STUCK_NS;
    if (stuck && worker->due.count == worker->due.capacity)
        drop_due_requests(worker, /* gone */ true);
    ARRAY_PUSH(worker->due, (NameRequest){.cgroup = cgroup_ref(cgroup), .retry_ns = MIN_RETRY_NS});
    /* If there is no thread to be had, the next question tries again. */
    if (!worker->has_thread)
        worker->has_thread = thread_start(&worker->thread, "names", run, worker) == 0;
    eventfd_write(worker->wake_fd, 1);
}

void name_worker_cancel(NameWorker *worker)
{
    LOCK_SCOPE(&worker->lock);
    drop_requests(&worker->later);
    drop_due_requests(worker, /* gone */ false);
}

void name_worker_wait(NameWorker *worker)
{
    LOCK_SCOPE(&worker->lock);
    int64_t latest_ns = kernel_time_ns() + MAX_WAIT_NS;
    while (worker->has_thread && (worker->due.count > 0 || worker->lookup_began_ns)) {
        int64_t now_ns = kernel_time_ns();
        int64_t deadline_ns = MIN(latest_ns, (worker->lookup_began_ns ?: now_ns) + STUCK_NS);
        if (now_ns >= deadline_ns) {
            log_debug("going on without containers' names, since their runtimes' files are slow to read");
            return;
        }
        wait_until(worker, deadline_ns);
    }
}

int name_worker_fd(const NameWorker *worker)
{
    return worker->answers_fd;
}

FoundNamesList name_worker_take(NameWorker *worker)
{
    LOCK_SCOPE(&worker->lock);
    eventfd_t ignored;
    if (worker->answers.count > 0)
        eventfd_read(worker->answers_fd, &ignored);
    return EXCHANGE(worker->answers, (FoundNamesList){0});
}
