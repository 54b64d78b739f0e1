/* Turns a metric's definition into a formula of this machine's events and constants. */
#pragma once

#include "metrics/choice.h"

#define VENDOR_PREFIX "vendor:"

typedef struct Binder Binder;

/* Everything is borrowed. `files` are the file values that the session reads so far. */
Binder *binder_new(EventCatalog *events, const MetricCatalog *catalog, const Host *host, const ChoiceRequest *request,
                   Planner *planner, const Strings *files);
void binder_free(Binder *binder);
DEFINE_SCOPED(Binder, binder_free)

/* The metrics of the user's JSON files and this CPU's table, which the first call loads. */
const MetricCatalog *binder_vendor_metrics(Binder *binder);
/* The name under which a metric is recorded: a vendor's has the prefix where a file defines the same name. */
char *binder_metric_name(const Binder *binder, const MetricInfo *info);
/* Returns ERROR_UNKNOWN_NAME, with the nearest metric or set. */
int binder_unknown_metric(Binder *binder, const char *name, bool only_vendor, Error *error);
/* The name that the metric files give to this event, or NULL. */
const char *binder_event_name(const Binder *binder, const char *event);

typedef enum {
    BIND_COUNTABLE, /* To what the machine can count. */
    BIND_UNASKED,   /* The same, for a metric that only the default set brings in. */
    BIND_COUNTED,   /* To what the session counts already. It loads nothing. */
} BindTo;

/* The names in the result are file values, and events as the planner takes them. Fails with the reason why this
 * session cannot have the metric, and even then sets the scope at which it shows as unsupported. */
int binder_bind(Binder *binder, const MetricInfo *info, BindTo to, Expr **ret, Scope *ret_scope, Error *error);

/* Words the reason why a metric is unsupported, from its event's. Returns ERROR_UNMEASURABLE. */
int event_missing(const char *event, const char *reason, Error *error);

/* The wider of two scopes. */
static inline Scope scope_widest(Scope a, Scope b)
{
    return a < b ? a : b;
}
