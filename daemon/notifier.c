#include "daemon/notifier.h"

#include <systemd/sd-daemon.h>

#include "lib/log.h"
#include "lib/text.h"
#include "store/health.h"

Notifier notifier_from_environment(void)
{
    uint64_t watchdog_us = 0;
    bool enabled = sd_watchdog_enabled(0, &watchdog_us) > 0;
    return (Notifier){.watchdog_ns = enabled ? (int64_t)watchdog_us * NS_PER_US : 0};
}

void notifier_done(Notifier *notifier)
{
    free(notifier->status);
}

int64_t notifier_period_ns(const Notifier *notifier)
{
    return notifier->watchdog_ns > 0 ? MIN(notifier->watchdog_ns / 4, NS_PER_S) : NS_PER_S;
}

int64_t notifier_timeout_ns(const Notifier *notifier)
{
    return notifier->watchdog_ns > 0 ? MIN(notifier->watchdog_ns, STUCK_TIMEOUT_NS) : STUCK_TIMEOUT_NS;
}

/* One line, since a newline would start another of the protocol's assignments. */
static char *status_line(const HealthReport *report)
{
    const Strings *problems = &report->problems;
    if (problems->count == 0)
        return xstrdup(report->recording > 0 ? "Recording" : "Ready, with no standing session to record");
    SCOPED(free) char *first = text_printable(problems->items[0]);
    if (problems->count == 1)
        return xasprintf("Problem: %s", first);
    return xasprintf("Problem: %s (and %zu more; see 'pmuctl status')", first, problems->count - 1);
}

void notifier_update(Notifier *notifier, Health *health)
{
    SCOPED(health_report_done) HealthReport report = health_check(health);
    SCOPED(free) char *status = status_line(&report);
    if (!text_equal(status, notifier->status)) {
        sd_notifyf(0, "STATUS=%s", status);
        free(notifier->status);
        notifier->status = STEAL(status);
    }

    if (report.stuck && !notifier->stuck)
        log_error("%s", report.problems.items[0]);
    if (!report.stuck && notifier->stuck)
        log_info("nothing is stuck any more");
    notifier->stuck = report.stuck;
    if (notifier->watchdog_ns > 0 && !report.stuck)
        sd_notify(0, "WATCHDOG=1");
}
