/* What a store holds besides frames, and how to ask it for frames. */
#pragma once

#include "model/frame.h"

typedef enum {
    SESSION_RUNNING,
    SESSION_PAUSED,
    SESSION_STOPPED,
    SESSION_INTERRUPTED, /* pmud died while it ran. */
} SessionState;

extern const char *const session_state_names[];

typedef struct {
    int64_t id; /* Rises with each session, and is never used again. */
    char *name; /* Unique. */
    uid_t owner;
    bool standing;
    SessionState state;
    char *reason;                 /* Why it ended, unless it was asked to. */
    int64_t started_ns, ended_ns; /* Wall time; 0 while it has not ended. */
    json_t *details;              /* An object that the store keeps as it is: the request, notes and so on. */
} SessionRecord;

typedef ARRAY(SessionRecord) SessionRecords;

void session_record_done(SessionRecord *record);
DEFINE_SCOPED_VALUE(SessionRecord, session_record_done)
void session_records_done(SessionRecords *records);
DEFINE_SCOPED_VALUE(SessionRecords, session_records_done)

static inline bool session_is_live(SessionState state)
{
    return state == SESSION_RUNNING || state == SESSION_PAUSED;
}

/* A copy that shares nothing with the original. */
SessionRecord session_record_copy(const SessionRecord *record);

/* The store keeps these numbers: add only at the end. Readers skip a kind that they do not know. */
typedef enum {
    MARK_NOTE, /* From 'pmuctl mark'. */
    MARK_OOM_KILL,
    MARK_KIND_COUNT,
} MarkKind;

/* An entry on a session's timeline. */
typedef struct {
    int64_t wall_ns, monotonic_ns;
    char *text;
    MarkKind kind;
    json_t *details;  /* What its kind has to say besides the text, kept as it is. May be NULL. */
    int64_t position; /* The store sets it. It rises with each entry. */
} Mark;

typedef struct {
    int64_t session;
    int64_t since_ns, until_ns; /* Entries with since_ns <= wall_ns < until_ns. */
    uint32_t kinds;             /* Optional. A bit for each MarkKind that is wanted. */
    int64_t after_position;     /* Optional. */
    size_t first, latest;       /* Optional. Only so many, from the start or from the end. */
} TimelineSearch;

/* A search for all the notes that users have put on a session's timeline. */
static inline TimelineSearch notes_of_session(int64_t session)
{
    return (TimelineSearch){session, INT64_MIN, INT64_MAX, .kinds = 1 << MARK_NOTE};
}

typedef ARRAY(Mark) Marks;
typedef ARRAY(Layout *) Layouts;

void mark_done(Mark *mark);
void marks_done(Marks *marks);
DEFINE_SCOPED_VALUE(Marks, marks_done)
void layouts_done(Layouts *layouts);
DEFINE_SCOPED_VALUE(Layouts, layouts_done)

/* The time that one layout's frames span. */
typedef struct {
    int64_t since_ns, until_ns;
    bool has_kinds; /* It has a target of one of the kinds that were asked about. */
} Stretch;

typedef ARRAY(Stretch) Stretches;

static inline void stretches_done(Stretches *stretches)
{
    free(stretches->items);
}

DEFINE_SCOPED_VALUE(Stretches, stretches_done)

/* A scan met a time whose frames are lost to damage, and has no Scan.lost to tell. Other times can be read. */
#define ERROR_BAD_BLOCK (-EILSEQ)

typedef struct {
    int64_t session;
    int64_t since_ns, until_ns; /* Frames with since_ns <= frame_midpoint() < until_ns. */
    /* Rollups may stand in for the whole minutes of the range. Where only rollups are left, they come regardless. */
    bool rollups;
    /* Optional. Only targets of these kinds are wanted. If it names a kind that rollups leave out, intervals are read
     * wherever they are still held, even with `rollups`. */
    KindSet kinds;
    /* Optional. Only targets of this name are wanted, and the scan may skip frames that have none. */
    const char *target_name;
    /* Optional. A target or column that is not wanted may be left out of rosters and samples. The scan asks again
     * about a target that comes back, or whose label or aliases change. */
    bool (*wants_target)(void *context, const Target *target);
    bool (*wants_column)(void *context, const Column *column);
    /* Optional, both or neither. Further columns, which are wanted for only some of the targets. */
    bool (*wants_extra_target)(void *context, const Target *target);
    bool (*wants_extra_column)(void *context, const Column *column);
    /* The frame is good until it returns; references to its layout, roster and targets may be kept. A negative
     * result ends the scan and is returned. It may block for long: no transaction is open meanwhile. */
    int (*visit)(void *context, const Frame *frame);
    /* Optional. Called between visits, in order, when frames with since_ns <= midpoint < until_ns are lost to damage.
     * That time lies within the scan's range. The scan goes on, unless the result is negative. Without this function,
     * the scan fails there with ERROR_BAD_BLOCK. */
    int (*lost)(void *context, int64_t since_ns, int64_t until_ns);
    void *context;
} Scan;

typedef struct {
    int64_t session;
    int64_t since_ns, until_ns; /* As in Scan. */
    KindSet kinds;              /* Optional. Only targets of these kinds are wanted. */
    /* It may keep a reference. A negative result ends the search and is returned. No transaction is open meanwhile. */
    int (*visit)(void *context, Target *target);
    /* Optional. The names of the targets of that time are lost to damage. */
    void (*lost)(void *context, int64_t since_ns, int64_t until_ns);
    void *context;
} TargetSearch;

/* A search for all the targets that a session has on record. */
static inline TargetSearch targets_of_session(int64_t session, int (*visit)(void *, Target *), void *context)
{
    return (TargetSearch){session, INT64_MIN, INT64_MAX, .visit = visit, .context = context};
}
