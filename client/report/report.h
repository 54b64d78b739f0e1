/* What the page shows, gathered part by part into one JSON object for its script. */
#pragma once

#include "client/formats/format.h"
#include "client/report/sheet.h"
#include "client/select.h"

typedef struct {
    const Export *export;
    SheetSource source;
    json_t *shown;   /* The reply of Show. */
    json_t *asked;   /* The user's selection, with an end if the session still runs. */
    int64_t step_ns; /* The user's; 0 if there is none, or it is `all`. */
    int64_t since_ns, until_ns, interval_ns;
    json_t *chosen; /* Its keys are the paths that --cgroup matches. NULL without that option. */
    /* Its array `figures` is for optional sections, each {id, title, caption, height, document}. The document is HTML
     * or SVG, may have scripts, and is shown in a frame of that many pixels from which it cannot reach the page. */
    json_t *data;
} Report;

int report_gather(const Export *export, json_t **ret, Error *error);

/* An empty report of the same session and range, with none of the other options. */
Report report_of_range(const Report *report);
void report_done(Report *report);

/* The user's range, cgroups, events and metrics, by this scope and over the whole range. */
json_t *report_select(const Report *report, Scope by);
/* Puts a sheet into the data. A scope that the session or the selection lacks gives ERROR_USAGE. */
int report_add_sheet(Report *report, const char *key, json_t *select, SheetLimits limits, Error *error);
bool report_names_series(const Report *report);
/* Whether --cgroup is absent, or matches this cgroup or one above it. */
bool report_concerns(const Report *report, const char *path);
/* A round step that gives at most this many points. It is 0 for a point at each interval: if those are few enough, or
 * for a command that was run without -I. */
int64_t report_choose_step(const Report *report, size_t points);
void report_set_step(json_t *select, int64_t step_ns);

/* For a part that the page can do without. */
static inline int unless_absent(int result)
{
    return result == ERROR_USAGE ? 0 : result;
}

/* The parts. Each may read those before it in report.c. */
int gather_totals(Report *report, Error *error);
/* Of the first kind of task that the session has. Returns ERROR_USAGE if there is none. */
int gather_default_table(Report *report, Error *error);
int gather_other_row(Report *report, Error *error);
int gather_devices(Report *report, Error *error);
int gather_device_lines(Report *report, Error *error);
int gather_commands(Report *report, Error *error);
int gather_processes(Report *report, Error *error);
int gather_oom_kills(Report *report, Error *error);
int gather_findings(Report *report, Error *error);
int gather_timeline(Report *report, Error *error);
int gather_lines(Report *report, Error *error);
int gather_heat_map(Report *report, Error *error);
int gather_phases(Report *report, Error *error);
int gather_flame_graph(Report *report, Error *error);
