/* Reads a range of a stored session for a query. */
#pragma once

#include "query/damage.h"
#include "query/reply.h"

typedef struct {
    Store *store; /* NULL will do for history_begin(). */
    int64_t session;
    TimeRange range; /* What the next scan reads. */
    TimeRange asked; /* The range as it was at first. */
    const ReplyWriter *reply_writer;

    /* What the last scan met. */
    uint64_t frames;
    bool met_target; /* One that was wanted, in any scan. */
    int64_t latest_end_ns;
    int64_t last_monotonic_ns;
    TimeRange coarse;  /* Where only rollups are left, and they do not fit the steps or the range. Empty if nowhere. */
    TimeRange expired; /* Where only rollups are left, and they lack the kind that was read. */

    LostTimes lost; /* What any scan found. */
} History;

/* Has the store commit what it holds, as far as it can, and sets the range. */
int history_begin(History *history, const Selection *selection, NoteList *notes, Error *error);

typedef struct {
    const Grouping *grouping;
    const SeriesSet *series;  /* NULL reads no column. */
    int64_t step_ns;          /* Decides whether rollups will do. */
    const char *target_name;  /* If set, frames without a target of this name may be skipped. */
    const Aggregation *extra; /* Optional. Its series are read too, for those of the targets that its grouping needs. */
    /* A result other than 0 ends the scan, and is returned. */
    int (*frame)(void *context, const Frame *frame, Error *error);
    void (*lost)(void *context, TimeRange range);
    void *context;
} FrameReader;

/* Reads only the targets and columns that the reader needs, and goes on past damage. */
int history_read(History *history, const FrameReader *reader, Error *error);
/* Reads into an aggregator, and leaves its last step open. Returns what the aggregator does, if that is not 0. */
int history_scan(History *history, const Aggregation *aggregation, Aggregator *aggregator, Error *error);
/* One whole pass. Later ones leave out what a running session has added since, so that all see the same frames. */
int history_aggregate(History *history, const Aggregation *aggregation, Error *error);
/* The same pass also feeds `extra`, whose targets must be among the first one's, and leaves its last step open. */
int history_aggregate_both(History *history, const Aggregation *aggregation, Aggregator *extra, Error *error);

/* Says where the last scan had to do with rollups. */
void history_note_rollups(const History *history, bool summary, NoteList *notes);
/* Says which times are lost. */
void history_note_damage(const History *history, NoteList *notes);

/* What is stored for the range. */
typedef struct {
    bool inside;       /* Some frame belongs to it, be it lost. Then the rest is not known. */
    bool overlapping;  /* Some frame reaches into it. */
    TimeRange rollups; /* The least range to which those rollups belong that have intervals of it. Empty if none has. */
} StoredPresence;

/* `longest_ns` is the session's interval. */
int history_probe(const History *history, int64_t longest_ns, StoredPresence *ret, Error *error);

/* For a scan that wants only the times of frames. */
bool scan_wants_no_target(void *context, const Target *target);
