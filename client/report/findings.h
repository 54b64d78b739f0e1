/* The facts behind the findings. They come from queries of their own, which have the report's range and none of its
 * other options, so that a finding is the same whatever is drawn. --cgroup only decides whose troubles are listed. */
#pragma once

#include "client/blame/names.h"
#include "client/report/report.h"

typedef struct {
    Report *report;
    Report plain;        /* Has the sheets `total`, `table` and `commands` of a report with only the range. */
    NoteList notes;      /* The daemon's notes on the range. */
    CgroupNaming naming; /* Of the cgroups in that table. */
    json_t *facts;       /* The member `findings` of the page's data. */
} Findings;

/* Each adds members to the facts. */
int find_gaps_and_peaks(Findings *findings, Error *error);
int find_victims(Findings *findings, Error *error);
int find_busiest(Findings *findings, Error *error);
int find_busiest_commands(Findings *findings, Error *error);
int find_throttled(Findings *findings, Error *error);

/* Adds to the fact `columns` which of the QUALITY_LETTERS a column has among these. */
void findings_add_qualities(Findings *findings, const char *column, const char *letters);
