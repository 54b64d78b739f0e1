/* Reads the replies of Query and Live. */
#pragma once

#include "client/client.h"
#include "proto/note.h"
#include "proto/value.h"

/* Where pmuctl cuts a list of targets, the name of what stands for the rest. */
#define OTHER_TARGET "(other)"

typedef struct {
    const char *name, *unit;
    bool metric, gauge;
} BatchColumn;

/* One reply. Every batch of one scope has the same columns, and holds only until the handler returns. */
typedef struct {
    const char *session;        /* NULL from Live. */
    int64_t since_ns, until_ns; /* What the whole call covers; 0 from Live. */
    const BatchColumn *columns;
    size_t column_count;
    const Record *records; /* In order of recording, then of target or rank. Each has a value for each column. */
    size_t record_count;
} RecordBatch;

/* A result other than 0 ends the call and is returned. */
typedef int BatchHandler(void *context, const RecordBatch *batch, Error *error);

/* Takes the parameters over, and prints the daemon's notes to standard error. */
int rows_stream(Client *client, const char *method, json_t *parameters, BatchHandler *handler, void *context,
                Error *error);
/* Calls Query. `session` may be NULL; `select` is the varlink type Selection, and stays the caller's. */
int rows_query(Client *client, const char *session, json_t *select, BatchHandler *handler, void *context, Error *error);
/* The same, but adds the daemon's notes to `notes`, once each. */
int rows_query_noting(Client *client, const char *session, json_t *select, NoteList *notes, BatchHandler *handler,
                      void *context, Error *error);
