/* --fail-above and --fail-below: how far something may change. */
#pragma once

#include "lib/option.h"
#include "lib/text.h"

typedef struct {
    char *name;
    double percent;
    bool falls;
} ChangeLimit;

typedef ARRAY(ChangeLimit) ChangeLimits;

int change_limits_read(const json_t *options, ChangeLimits *ret, Error *error);
void change_limits_done(ChangeLimits *limits);
DEFINE_SCOPED_VALUE(ChangeLimits, change_limits_done)

/* A name from a file without its topic. */
const char *name_without_topic(const char *name);
/* Fails if a limit that is for no phase covers none of these. */
int change_limits_check_names(const ChangeLimits *limits, const Strings *names, Error *error);
/* NAME covers that name in every topic, but in no phase. TOPIC//NAME and PHASE//NAME cover one. `phase` may be NULL. */
bool change_limit_covers(const ChangeLimit *limit, const char *phase, const char *name);
