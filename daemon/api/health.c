#include "api/health.h"

#include "lib/text.h"
#include "store/health.h"

struct Health {
    Sessions *sessions;
    Standing *standing;
    Store *store;
    int64_t timeout_ns;
    pthread_mutex_t lock; /* Guards the problems. */
    char *problems[HEALTH_PART_COUNT];
};

Health *health_new(Sessions *sessions, Standing *standing, Store *store, int64_t timeout_ns)
{
    Health *health =
        xmemdup(&(Health){.sessions = sessions, .standing = standing, .store = store, .timeout_ns = timeout_ns},
                sizeof(*health));
    pthread_mutex_init(&health->lock, NULL);
    return health;
}

void health_free(Health *health)
{
    if (!health)
        return;
    for (size_t part = 0; part < HEALTH_PART_COUNT; part++)
        free(health->problems[part]);
    free(health);
}

bool health_set(Health *health, HealthPart part, const char *problem)
{
    LOCK_SCOPE(&health->lock);
    if (text_equal(health->problems[part], problem))
        return false;
    free(health->problems[part]);
    health->problems[part] = xstrdup(problem);
    return true;
}

HealthReport health_check(Health *health)
{
    HealthReport report = {0};
    sessions_list_stuck(health->sessions, health->timeout_ns, &report.problems);
    if (store_writer_is_stuck(health->store, health->timeout_ns))
        strings_add(&report.problems, "nothing is being stored: the store's writer is stuck, or its disk has stalled");
    report.stuck = report.problems.count > 0;

    Error error;
    if (store_check(health->store, &error) < 0)
        strings_add(&report.problems, error.message);
    report.recording = standing_list_problems(health->standing, &report.problems);

    LOCK_SCOPE(&health->lock);
    for (size_t part = 0; part < HEALTH_PART_COUNT; part++)
        if (health->problems[part])
            strings_add(&report.problems, health->problems[part]);
    return report;
}

void health_report_done(HealthReport *report)
{
    strings_done(&report->problems);
}
