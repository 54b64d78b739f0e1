/* Answers ReadProfile. It holds one segment's names at a time, so its memory does not grow with the range. */
#pragma once

#include "profile/filter.h"
#include "query/reply.h"

/* As in ReadProfile. */
typedef struct {
    bool timeline, sleeps;
} ProfileParts;

int profile_read(Store *store, const SessionRecord *session, ProfileFilter *filter, ProfileParts parts,
                 const ReplyWriter *reply_writer, Error *error);
