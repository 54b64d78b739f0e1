/* Answers a selection from a stored session. */
#pragma once

#include "query/reply.h"

/* Sends every reply, the final one too, unless it fails. The first has `notes`. */
int query_run(Store *store, const SessionRecord *session, const Selection *selection, const Strings *notes,
              const ReplyWriter *reply_writer, Error *error);
