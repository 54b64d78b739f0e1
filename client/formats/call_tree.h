/* The stacks of one source, merged where they begin alike. Flame graphs and folded stacks show this. */
#pragma once

#include "client/formats/format.h"
#include "client/profile/profile.h"
#include "lib/map.h"

typedef struct {
    char *label;               /* Printable. */
    const char *kind;          /* A frame's, or "thread", "[native]" or "[waiting]". */
    const ProfileFrame *frame; /* NULL unless it is a function. */
    size_t depth;
    int64_t start, weight, samples; /* With what it calls. `start` is the weight that lies to its left. */
    int64_t self_weight, self_samples;
    Map children;
} CallNode;

typedef struct {
    Profile profile;
    const ProfileSource *source; /* NULL if there are no samples. */
    ARRAY(CallNode *) calls;     /* The root, then each call before those that it makes, by label. */
} CallTree;

void call_tree_done(CallTree *tree);
DEFINE_SCOPED_VALUE(CallTree, call_tree_done)

/* --phase and --lines. */
extern const Option call_tree_options[];

/* `source` is its name, or NULL for the first that has samples. */
int call_tree_read(const Export *export, const char *source, CallTree *ret, Error *error);
/* For a format that shows nothing else: -e names the source, and options that are for counters are refused. */
int call_tree_read_alone(const Export *export, CallTree *ret, Error *error);
