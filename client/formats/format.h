/* An export format is described once, in its own file. `pmuctl export` finds it by name. */
#pragma once

#include "client/output.h"
#include "client/rows.h"

typedef struct {
    const Invocation *invocation;
    const char *session;
    json_t *select; /* What the user's options select. A format may change it. */
    Output *output;
    NoteList *notes; /* Those of the daemon's that export_rows() has printed. A format may make several queries. */
} Export;

typedef struct {
    const char *name;
    const char *summary;   /* For the help. */
    const Option *options; /* Its own, which other formats refuse. May be NULL. Formats may share a list. */
    bool of_profile;       /* It needs a session that has one. */
    int (*write)(const Export *export, Error *error);
} Format;

DECLARE_REGISTRY(Format, pmuctl_formats);
#define REGISTER_FORMAT(format) REGISTER(pmuctl_formats, format)

int format_find(const char *name, const Format **ret, Error *error);

/* A line on standard error, if that is a terminal and the work takes long. */
typedef struct {
    int64_t next_draw_ns;
    bool drawn;
} Progress;

Progress progress_begin(const Output *output);
void progress_show(Progress *progress, double share, uint64_t values);
void progress_done(Progress *progress);
DEFINE_SCOPED_VALUE(Progress, progress_done)

/* The reply of Show for the export's session. */
int export_show(const Export *export, json_t **ret, Error *error);
/* Runs the export's query. If that takes long, a terminal shows how far it has come. */
int export_rows(const Export *export, BatchHandler *handler, void *context, Error *error);
