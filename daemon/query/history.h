/* Feeds a stored session's frames to an aggregation. */
#pragma once

#include "query/range.h"
#include "query/reply.h"

typedef struct {
    Store *store; /* NULL will do for history_begin(). */
    int64_t session;
    TimeRange range;
    TimeRange asked; /* The range as it was at first. */
    const ReplyWriter *reply_writer;

    /* What the last scan met. */
    uint64_t frames;
    int64_t latest_end_ns;
    int64_t last_monotonic_ns;
    TimeRange coarse; /* Where only rollups are left, and they do not fit the steps or the range. Empty if nowhere. */
} History;

/* Has the store commit what it holds, as far as it can, and sets the range. */
int history_begin(History *history, const Selection *selection, NoteList *notes, Error *error);
/* Shows the grouping the targets that the session has on record. */
int history_scan_targets(History *history, Grouping *grouping, Error *error);
/* Reads only what the aggregation needs, and leaves the last step open. Returns what the aggregator does, if that is
 * not 0. */
int history_scan(History *history, const Aggregation *aggregation, Aggregator *aggregator, Error *error);
/* Says where the last scan had to do with rollups. */
void history_note_rollups(const History *history, bool summary, NoteList *notes);

/* What is stored for the range. */
typedef struct {
    bool inside;       /* Some frame belongs to it. Then the rest is not known. */
    bool overlapping;  /* Some frame reaches into it. */
    TimeRange rollups; /* The least range to which those rollups belong that have intervals of it. Empty if none has. */
} StoredPresence;

/* `longest_ns` is the session's interval. */
int history_probe(const History *history, int64_t longest_ns, StoredPresence *ret, Error *error);
/* The session's layouts in the range, and whether they have targets of these kinds. */
int history_stretches(const History *history, KindSet kinds, Stretches *ret, Error *error);
