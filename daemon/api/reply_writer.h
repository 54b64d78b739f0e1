/* Lets a query send its replies to a caller. */
#pragma once

#include "api/call.h"
#include "host/process.h"
#include "query/reply.h"

static inline int reply_writer_send(void *call, const char *json, size_t length, bool continues)
{
    return call_reply_text(call, json, length, continues);
}

static inline bool reply_writer_abandoned(void *call)
{
    return call_abandoned(call);
}

static inline bool reply_writer_may_see(void *call, uid_t user)
{
    uid_t caller = ((const Call *)call)->caller.uid;
    return caller == user || user_has_our_rights(caller);
}

static inline ReplyWriter reply_writer_for(Call *call)
{
    return (ReplyWriter){.send = reply_writer_send,
                         .abandoned = reply_writer_abandoned,
                         .may_see = reply_writer_may_see,
                         .context = call,
                         .several = call->more};
}
