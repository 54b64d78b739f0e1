/* Where the views get their rows: pmud for pmuctl, and the file itself for the extension. Both answer in varlink. */
#pragma once

#include <stdint.h>

#include "proto/varlink.h"

typedef struct ViewSource ViewSource;

/* The replies to one call. Many may be open at once, as a statement may read several views. All zero is closed. */
typedef struct {
    ViewSource *source;
    const char *method;
    VarlinkReader reader;
    bool ended;
    void *call; /* For the source's own use. */
} ReplyStream;

/* What the store had to read. */
typedef struct {
    int64_t scans, intervals, samples;
} ScanEffort;

struct ViewSource {
    /* Calls a method of io.pmud, and returns the socket that its replies come on. */
    int (*call)(ViewSource *source, const char *method, json_t *parameters, void **ret_call, Error *error);
    /* Optional. That socket has been closed. */
    void (*hang_up)(void *call);
    /* Tells the user something that is no error. */
    void (*note)(const char *text);
    /* Optional. Takes the place of `note` where rows are missing. */
    void (*warn)(const char *text);

    Error failure; /* The latest, since SQLite passes on only its sentence. */
    ScanEffort effort;
};

/* Takes the parameters over, and first closes the stream if it is open. */
int reply_stream_open(ViewSource *source, const char *method, json_t *parameters, ReplyStream *stream, Error *error);
/* Returns 1 with the next reply's parameters, or 0 after the last. */
int reply_stream_next(ReplyStream *stream, json_t **ret, Error *error);
void reply_stream_close(ReplyStream *stream);
DEFINE_SCOPED_VALUE(ReplyStream, reply_stream_close)
