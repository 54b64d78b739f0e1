/* The options that say which part of a session a command shows. */
#pragma once

#include "client/command.h"
#include "proto/terms.h"

/* They go with range_options. */
extern const Option select_options[];

/* The varlink type Selection, with only what the options say. */
int select_from_options(const json_t *options, json_t **ret, Error *error);
/* Whether the options name events or metrics. */
bool select_names_series(const json_t *options);
/* Of a Selection: whether it has `sort` or `top`, and whether its rows are cgroups that it names, with no glob. */
bool select_ranks(const json_t *select);
bool select_names_each_row(const json_t *select);

/* SCOPE_COUNT for NULL, or for a name that this release does not know. */
Scope scope_from_name(const char *name);
/* Leaves `ret` as it is if the Selection has no `by`. */
int select_read_scope(const json_t *select, Scope *ret, Error *error);
void select_set_scope(json_t *select, Scope by);
/* The devices that an overview shows beside the machine: those that the session has columns for, unless the Selection
 * asks for particular rows or columns. `shown` is the reply of Show. */
ScopeSet select_device_scopes(const json_t *select, const json_t *shown);

/* The latest of Show's marks that has this text, or else the time that the text is. */
int select_find_moment(const json_t *marks, const char *text, int64_t *ret, Error *error);
/* A time as a Selection takes it. */
char *select_time_text(int64_t ns);
/* The Selection of just this time or mark, by which pmud can choose a session. */
int select_moment(const char *text, json_t **ret, Error *error);
