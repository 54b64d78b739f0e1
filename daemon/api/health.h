/* Whether all that is configured is being recorded and stored: one verdict for pmuctl status, systemd and probes. */
#pragma once

#include "session/standing.h"

/* The parts whose problems daemon.c reports with health_set(). */
typedef enum {
    HEALTH_CONFIGURATION,
    HEALTH_ENDPOINT,
    HEALTH_PART_COUNT,
} HealthPart;

typedef struct {
    Strings problems; /* Sentences, the gravest first. */
    bool stuck;       /* A session's thread or the store's is overdue, which a restart may cure. */
    size_t recording; /* The number of standing sessions that record. */
} HealthReport;

/* A thread counts as stuck once its work is overdue by `timeout_ns`. */
Health *health_new(Sessions *sessions, Standing *standing, Store *store, int64_t timeout_ns);
void health_free(Health *health);

/* `problem` is NULL once the part works. Returns whether that is a change. */
bool health_set(Health *health, HealthPart part, const char *problem);

/* Does no I/O, and never waits for a session or the writer. */
HealthReport health_check(Health *health);
void health_report_done(HealthReport *report);
DEFINE_SCOPED_VALUE(HealthReport, health_report_done)
