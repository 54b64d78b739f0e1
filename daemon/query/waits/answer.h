/* Who waited for a CPU in a range of a stored session, when, and behind whom. */
#pragma once

#include "query/history.h"

/* The reply of io.pmud.Waits. */
int waits_answer(Store *store, const SessionRecord *session, const Selection *selection,
                 const ReplyWriter *reply_writer, json_t **ret, Error *error);
