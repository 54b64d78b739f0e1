/* The rows of the SQL views. No SQL runs here: pmud answers pmuctl with these, and the extension answers itself. */
#pragma once

#include "query/reply.h"

/* Takes a method's parameters, and sends every reply, the final one too, unless it fails. */
typedef int ViewMethod(Store *store, json_t *parameters, const ReplyWriter *reply_writer, Error *error);

/* io.pmud.Catalog and io.pmud.Samples. */
ViewMethod views_catalog, views_samples;

typedef struct {
    Store *store;
    const ReplyWriter *reply_writer;
    const char *scope, *target; /* NULL for all. */
    NoteList *notes;
} TargetListing;

/* Sends one session's rows of the view `targets`, in replies that all continue. */
int views_send_targets(const TargetListing *listing, const SessionRecord *session, Error *error);

/* Is given the rows of a long list, an array at a time. It may change them. */
typedef int RowTaker(void *context, json_t *rows, Error *error);

/* A string that holds the value as JSON, or null. */
json_t *views_json_text(const json_t *value);
/* Takes the object over. */
int views_send(const ReplyWriter *reply_writer, json_t *reply, bool continues, Error *error);
