/* One session's running totals, with a row for each set of labels. One thread at a time may use it. */
#pragma once

#include "api/prometheus/exposition.h"
#include "api/prometheus/scrapers.h"
#include "model/frame.h"

typedef struct {
    size_t max_series;
    bool with_commands;
    ActiveScrapers scrapers; /* As of the last page. */
} TotalsPolicy;

typedef struct {
    uint64_t value;
    uint64_t unknown_in; /* The number of the last frame that had no value for it. */
    ScraperSet begun;    /* Those that have a first sample of it. */
    bool read;           /* It has had a value. A gauge is not exported before that. */
} Total;

typedef struct {
    char *key;
    const char *labels; /* The end of the key: the text from the brace up to the event label. */
    Target *target;     /* The latest. */
    CgroupRole role;
    const char *blank_labels; /* See write_target_labels(). */
    uint64_t roster;          /* The number of the last roster that it was in. */
    int64_t gone_ns;          /* Monotonic; 0 while it is there. */
    int64_t active_ns;        /* Of a command: when it was last in a roster. */
    ScraperSet awaited;       /* Those that have yet to get its last counts, once it has gone. */
    bool scraped;             /* It has been in a page since it went. */
    bool optional;            /* It has lingered and been scraped, so nothing is lost if it is left out. */
    bool stored;              /* A Prometheus server has had it. */
    bool moved;               /* Its counts are in another row now. */
    Total totals[];
} TotalsRow;

typedef struct {
    MeasureKind measure;
    double factor;
    Buffer label;      /* The text from its event label up to the value. */
    uint32_t coverage; /* The lowest of the last frame. */
} ColumnTotals;

/* Series that were dropped before their last counts were scraped. */
typedef struct {
    int64_t at_ns;
    size_t series;
} Eviction;

typedef struct {
    bool standing;
    bool has_pods;
    Buffer label;
    Layout *layout;
    ColumnTotals *columns;
    Roster *roster;
    CgroupRoles roles;
    uint64_t rosters, frames, late_ticks;
    ARRAY(TotalsRow *) rows;
    ARRAY(TotalsRow *) commands; /* Apart, so that they never take the place of the others. */
    Map by_key, by_id;
    ARRAY(Eviction) evictions; /* Of the last few minutes, oldest first. */
} SessionTotals;

SessionTotals *session_totals_new(const char *name, bool standing, Layout *layout);
void session_totals_free(SessionTotals *session);
void session_totals_add(SessionTotals *session, const TotalsPolicy *policy, const Frame *frame);
/* Frees the rows that have lingered long enough, or for which there is no room. */
void session_totals_expire(SessionTotals *session, const TotalsPolicy *policy, int64_t now_ns);

MeasureKind totals_row_measure(const SessionTotals *session, const TotalsRow *row, size_t column);
bool totals_row_has_value(const SessionTotals *session, const TotalsRow *row, size_t column);
size_t totals_row_count_series(const SessionTotals *session, const TotalsRow *row);
