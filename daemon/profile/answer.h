/* Writes the replies of ReadProfile. A frame, stack or thread is sent with the first row that needs it. */
#pragma once

#include "profile/codec.h"
#include "profile/cpu_share.h"
#include "query/reply.h"

typedef struct Answer Answer;

/* The decoder holds the segment that rows come from. */
Answer *answer_new(const ReplyWriter *reply_writer, const char *session, const SegmentDecoder *segment,
                   const CountedTime *counted, bool timeline);
void answer_free(Answer *answer);
DEFINE_SCOPED(Answer, answer_free)

/* Call once the decoder has a new segment's first block. */
void answer_begin_segment(Answer *answer);
void answer_add_lost(Answer *answer, int64_t lost);
/* Where the present segment's source sums its samples in the counted times, be they selected or not. */
SampledTime *answer_sampled_time(Answer *answer);
/* Sends a reply whenever one is full. */
int answer_add(Answer *answer, const ProfileRow *row, Error *error);
/* Adds its own notes to these, and sends them with the last reply. */
int answer_finish(Answer *answer, NoteList *notes, Error *error);
