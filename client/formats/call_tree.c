#include "client/formats/call_tree.h"

#include <math.h>

#include "lib/text.h"

const Option call_tree_options[] = {
    PHASE_OPTION,
    {"lines", 0, OPTION_FLAG, NULL, "folded, flamegraph: a frame for each line, not for each function"},
    {"against", 0, OPTION_TEXT, "OTHER", "folded, flamegraph: show the change from this session or NAME@FROM..TO"},
    {0},
};

/* The profile, or its baseline. */
typedef struct {
    const Profile *profile;
    const ProfileSource *source;
    bool is_baseline, has_threads, lines;
    double scale;
} TreeSide;

void call_tree_done(CallTree *tree)
{
    ARRAY_FOREACH (call, tree->calls) {
        free((*call)->label);
        map_done(&(*call)->children);
        free(*call);
    }
    free(tree->calls.items);
}

static CallNode *enter(CallNode *parent, const char *label, const char *kind, const ProfileFrame *frame)
{
    CallNode *call = map_get_named(&parent->children, label);
    if (!call) {
        CallNode first = {
            .label = xstrdup(label), .kind = kind, .frame = frame, .depth = parent->depth + 1, .parent = parent};
        call = xmemdup(&first, sizeof(first));
        map_put_named(&parent->children, call->label, call);
    }
    return call;
}

static void add_sample(CallNode *call, const TreeSide *side, char *const *labels, const ProfileSample *sample)
{
    const Profile *profile = side->profile;
    SCOPED(free) char *command = text_printable(profile->threads.items[sample->thread].command);
    if (side->has_threads)
        call = enter(call, *command ? command : "[unknown]", "thread", NULL);
    const ProfileStack *stack = &profile->stacks.items[sample->stack];
    for (size_t level = 0; level < stack->depth; level++) {
        const ProfileFrame *frame = &profile->frames.items[stack->frames[level]];
        call = enter(call, labels[stack->frames[level]], frame->kind, frame);
    }
    const char *category = category_label(sample->category);
    if (category)
        call = enter(call, category, category, NULL);
    call->is_wait = category_is_wait(sample->category);
    CallWeights *weights = side->is_baseline ? &call->before : &call->now;
    weights->self_weight += side->scale == 1 ? sample->weight : llround(sample->weight * side->scale);
    weights->self_samples += sample->count;
}

static void add_side(CallNode *root, TreeSide side)
{
    SCOPED(strings_done) Strings labels = profile_labels(side.profile, side.lines);
    ARRAY_FOREACH (sample, side.profile->samples)
        if (&side.profile->sources.items[sample->source] == side.source)
            add_sample(root, &side, labels.items, sample);
}

static int last_label_first(const void *a, const void *b)
{
    return strcmp((*(CallNode *const *)b)->label, (*(CallNode *const *)a)->label);
}

/* Depth first. It uses no recursion, as stacks can be very deep. */
static void list_calls(CallTree *tree, CallNode *root)
{
    ARRAY(CallNode *) pending = {0};
    ARRAY_PUSH(pending, root);
    while (pending.count > 0) {
        CallNode *call = pending.items[--pending.count];
        ARRAY_PUSH(tree->calls, call);
        size_t first = pending.count;
        MAP_FOREACH (entry, &call->children)
            ARRAY_PUSH(pending, entry->value);
        qsort(pending.items + first, pending.count - first, sizeof(CallNode *), last_label_first);
    }
    free(pending.items);
}

/* `weights` has those of all its callees by now. */
static void sum_up(CallWeights *weights, CallWeights *parent)
{
    weights->weight += weights->self_weight;
    weights->samples += weights->self_samples;
    parent->weight += weights->weight;
    parent->samples += weights->samples;
}

static void lay_out(CallTree *tree)
{
    /* Later siblings come first here, so `start` is for now the width that they take. */
    CallNode above_root = {0};
    for (size_t i = tree->calls.count; i-- > 0;) {
        CallNode *call = tree->calls.items[i], *parent = call->parent ?: &above_root;
        sum_up(&call->now, &parent->now);
        sum_up(&call->before, &parent->before);
        call->width += MAX(call->now.self_weight, call->before.self_weight);
        call->start = parent->width;
        parent->width += call->width;
    }
    for (size_t i = 1; i < tree->calls.count; i++) {
        CallNode *call = tree->calls.items[i], *parent = call->parent;
        int64_t callees_width = parent->width - MAX(parent->now.self_weight, parent->before.self_weight);
        call->start = parent->start + callees_width - call->start - call->width;
    }
}

CallTree call_tree_make(const Export *export, const ExportedProfile *input)
{
    bool lines = json_get_bool(export->invocation->options, "lines");
    CallNode *root = xmemdup(&(CallNode){.label = xstrdup("all"), .kind = "thread"}, sizeof(CallNode));
    add_side(root, (TreeSide){&input->profile, input->source, .has_threads = !input->baseline_source, .lines = lines,
                              .scale = 1});
    if (input->baseline_source)
        add_side(root, (TreeSide){&input->baseline.profile, input->baseline_source, .is_baseline = true, .lines = lines,
                                  .scale = input->baseline.scale});
    CallTree tree = {.input = input};
    list_calls(&tree, root);
    lay_out(&tree);
    return tree;
}
