/* How much of a selection a stored session can answer. */
#pragma once

#include "query/reply.h"

/* From the least to the most. Each includes those before it. */
typedef enum {
    HAS_NOTHING,
    HAS_MARKS,   /* Those that --since and --until name. */
    HAS_TARGETS, /* Those of --by and --cgroup. */
    HAS_NAMES,   /* Those of -e, -M and --sort. */
} Content;

typedef struct {
    Content content;
    int64_t distance_ns; /* From the range to the time that it ran. 0 if it has, or will have, intervals there. */
    bool is_too_brief;   /* It measured one command, and the range began before that. */
} Match;

/* It sees only what is committed. */
int match_session(Store *store, const SessionRecord *session, const Selection *selection,
                  const ReplyWriter *reply_writer, Match *ret, Error *error);

static inline bool match_is_whole(Match match)
{
    return match.content == HAS_NAMES && match.distance_ns == 0 && !match.is_too_brief;
}

static inline bool match_is_better(Match a, Match b)
{
    if (a.content != b.content)
        return a.content > b.content;
    return a.distance_ns != b.distance_ns ? a.distance_ns < b.distance_ns : a.is_too_brief < b.is_too_brief;
}
