/* The functions or lines where a profile's time went. */
#pragma once

#include "client/profile/profile.h"

typedef struct {
    bool libraries; /* Python's are not folded into the lines that called them. */
    bool lines, json;
    size_t top; /* 0 for the default: all in JSON, and a screenful in a table. */
} HotView;

/* A table for each source, or JSON. */
int hot_print(const ProfileQuery *query, HotView view, FILE *out, Error *error);
