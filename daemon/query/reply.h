/* Writes records as the replies of Query and Live: columns of JSON text, each reply complete in itself. */
#pragma once

#include "query/aggregator.h"

/* Where replies go. */
typedef struct {
    int (*send)(void *context, const char *json, size_t length, bool continues);
    bool (*abandoned)(void *context);
    /* Whether the reader may see what is private to a user. NULL means never. */
    bool (*may_see)(void *context, uid_t user);
    void *context;
    bool several; /* It takes more than one. */
} ReplyWriter;

/* Adds `amount` to `*work`, and now and then asks whether the caller has gone, which gives -EPIPE. One unit of work is
 * about that of comparing a name with a pattern. */
int reply_writer_poll(const ReplyWriter *reply_writer, size_t *work, size_t amount, Error *error);

typedef struct Reply Reply;

/* Each reply carries those of `notes` that no earlier one did. */
Reply *reply_new(const ReplyWriter *reply_writer, const SeriesSet *series, const NoteList *notes);
void reply_free(Reply *reply);
DEFINE_SCOPED(Reply, reply_free)

/* Says which part of which session the replies cover, so that a client can show progress. */
void reply_describe(Reply *reply, const char *session, int64_t since_ns, int64_t until_ns);
void reply_add(Reply *reply, const Record *record);
/* Adds each record, and sends a reply whenever one is full. */
Sink reply_sink(Reply *reply);
/* Sends what was added since the last one. */
int reply_send(Reply *reply, bool continues, Error *error);
