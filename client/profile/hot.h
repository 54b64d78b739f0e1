/* The functions, lines, modules or tasks where a profile's time went. */
#pragma once

#include "client/profile/ranking.h"

#define HOT_DEFAULT_ROWS 20

typedef struct {
    bool libraries; /* Python's are not folded into the lines that called them. */
    bool lines, json;
    size_t top; /* 0 for the default: all in JSON, and a screenful in a table. */
    RankRequest rows;
    const Strings *events; /* As for source_is_chosen(). */
    const char *against;   /* An operand for baseline_read(), or NULL. */
} HotView;

static inline RankRequest hot_rank_request(HotView view)
{
    view.rows.by = view.lines ? RANK_BY_LINE : view.rows.by;
    return view.rows;
}

/* A table for each source, or JSON. */
int hot_print(const ProfileQuery *query, HotView view, FILE *out, Error *error);
