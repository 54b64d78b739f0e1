/* The options that say which time a command reads. */
#pragma once

#include "client/session.h"
#include "lib/clock.h"

#define DEFAULT_WINDOW_NS NS_PER_MINUTE

/* --since, --until, --at and --window. */
extern const Option range_options[];

/* The name of one of them that was given, or NULL. */
const char *range_option_given(const json_t *options);
/* Refuses those that contradict each other. */
int range_check(const json_t *options, Error *error);
/* A time or mark that the options name, by which pmud can choose a session, or NULL. */
const char *range_moment(const json_t *options);

typedef struct {
    int64_t since_ns, until_ns; /* An open end is INT64_MIN or INT64_MAX. */
} RangeBounds;

/* `shown` is the reply of Show. If it is NULL, there are no marks, and the end is now. */
int range_bounds(const json_t *options, const json_t *shown, RangeBounds *ret, Error *error);
/* Replaces --at and --window by --since and --until, which a Selection has. `ret_session` gets a copy of `name`, or of
 * the session that was chosen for its marks or its end, or NULL. `need` is without its `select`. */
int range_resolve(const Invocation *invocation, const char *name, SessionCriteria need, char **ret_session,
                  Error *error);
