#include "collect/task/source.h"

#include "collect/task/reporter.h"

typedef struct {
    Source source;
    Subscription *subscription;
    TaskReporter *reporter;
} TaskSource;

static void read_tasks(Source *source, int64_t now_ns)
{
    task_reporter_read(((TaskSource *)source)->reporter, now_ns, /* complete */ true);
}

static void free_tasks(Source *source)
{
    TaskSource *self = (TaskSource *)source;
    task_reporter_free(self->reporter);
    subscription_free(self->subscription);
    free(self);
}

int task_source_new(SourceContext *context, Source **ret, Error *error)
{
    SCOPED(cgroup_list_done) CgroupList existing = {0};
    Subscription *subscription;
    int r = watcher_subscribe(&(WatchRequest){.level = WATCH_LOOKUPS}, &existing, &subscription, error);
    if (r < 0)
        return r;
    TaskSource *self = xcalloc(1, sizeof(*self));
    self->source = (Source){.read = read_tasks, .free = free_tasks, .wake_fd = -1};
    self->subscription = subscription;
    self->reporter = task_reporter_new((TaskReporting){.context = context, .subscription = subscription});
    strings_add_unique(context->notes, "only your own processes are shown, and none that starts and ends between two "
                                       "readings; the service sees them all");
    *ret = &self->source;
    return 0;
}
