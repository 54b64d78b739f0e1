/* Tells systemd how pmud is doing: the unit's status line, and its watchdog. For the main thread. */
#pragma once

#include "api/health.h"

typedef struct {
    int64_t watchdog_ns; /* 0 if systemd has none. */
    char *status;        /* As last sent. */
    bool stuck;
} Notifier;

Notifier notifier_from_environment(void);
void notifier_done(Notifier *notifier);

/* How often to call notifier_update(), and how long a thread may be overdue. A short watchdog shortens both. */
int64_t notifier_period_ns(const Notifier *notifier);
int64_t notifier_timeout_ns(const Notifier *notifier);

/* Sends the status line if it has changed, and feeds the watchdog unless a thread is stuck. */
void notifier_update(Notifier *notifier, Health *health);
