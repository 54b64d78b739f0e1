/* The stacks of one source, merged where they begin alike. Flame graphs and folded stacks show this. */
#pragma once

#include "client/formats/profile_export.h"
#include "lib/map.h"

typedef struct {
    int64_t weight, samples; /* With what it calls. */
    int64_t self_weight, self_samples;
} CallWeights;

typedef struct CallNode {
    char *label;               /* Printable. */
    const char *kind;          /* A frame's, or "thread", or a category's label. */
    const ProfileFrame *frame; /* NULL unless it is a function. */
    bool is_wait;              /* Its weight is Python's time off the CPU. */
    size_t depth;
    CallWeights now, before; /* The baseline's weights are scaled. */
    /* In a graph. With a baseline, each stack is as wide as the larger of its two weights, so what has gone shows too.
     */
    int64_t start, width;
    struct CallNode *parent;
    Map children;
} CallNode;

typedef struct {
    const ExportedProfile *input;
    ARRAY(CallNode *) calls; /* The root, then each call before those that it makes, by label. */
} CallTree;

/* --phase, --lines and --against. */
extern const Option call_tree_options[];

/* Borrows the input. Two runs may name their threads differently, so a tree with a baseline has no level for them. */
CallTree call_tree_make(const Export *export, const ExportedProfile *input);
void call_tree_done(CallTree *tree);
DEFINE_SCOPED_VALUE(CallTree, call_tree_done)
