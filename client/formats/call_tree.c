#include "client/formats/call_tree.h"

#include "lib/log.h"
#include "lib/nearest.h"
#include "lib/text.h"

const Option call_tree_options[] = {
    {"phase", 0, OPTION_TEXT, "LABEL", "folded, flamegraph: only samples in this phase, or with - outside any"},
    {"lines", 0, OPTION_FLAG, NULL, "folded, flamegraph: a frame for each line, not for each function"},
    {0},
};

void call_tree_done(CallTree *tree)
{
    ARRAY_FOREACH (call, tree->calls) {
        free((*call)->label);
        map_done(&(*call)->children);
        free(*call);
    }
    free(tree->calls.items);
    profile_done(&tree->profile);
}

static CallNode *enter(CallNode *parent, const char *label, const char *kind, const ProfileFrame *frame,
                       const ProfileSample *sample)
{
    CallNode *call = map_get_named(&parent->children, label);
    if (!call) {
        CallNode first = {.label = xstrdup(label), .kind = kind, .frame = frame, .depth = parent->depth + 1};
        call = xmemdup(&first, sizeof(first));
        map_put_named(&parent->children, call->label, call);
    }
    call->weight += sample->weight;
    call->samples += sample->count;
    return call;
}

static void add_sample(CallNode *root, const Profile *profile, char *const *labels, const ProfileSample *sample)
{
    root->weight += sample->weight;
    root->samples += sample->count;
    SCOPED(free) char *command = text_printable(profile->threads.items[sample->thread].command);
    CallNode *call = enter(root, *command ? command : "[unknown]", "thread", NULL, sample);
    const ProfileStack *stack = &profile->stacks.items[sample->stack];
    for (size_t level = 0; level < stack->depth; level++) {
        const ProfileFrame *frame = &profile->frames.items[stack->frames[level]];
        call = enter(call, labels[stack->frames[level]], frame->kind, frame, sample);
    }
    const char *category = category_label(sample->category);
    if (category)
        call = enter(call, category, category, NULL, sample);
    call->self_weight += sample->weight;
    call->self_samples += sample->count;
}

static int last_label_first(const void *a, const void *b)
{
    return strcmp((*(CallNode *const *)b)->label, (*(CallNode *const *)a)->label);
}

/* Lists the calls depth first, and gives each its place. It uses no recursion, as stacks can be very deep. */
static void lay_out(CallTree *tree, CallNode *root)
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
        int64_t start = call->start;
        for (size_t i = pending.count; i-- > first; start += pending.items[i]->weight)
            pending.items[i]->start = start;
    }
    free(pending.items);
}

static int choose_source(CallTree *tree, const char *name, Error *error)
{
    Nearest nearest = {.typed = name};
    ARRAY_FOREACH (source, tree->profile.sources) {
        if (name ? text_equal(source->name, name) : source->samples > 0) {
            tree->source = source;
            return 0;
        }
        if (name)
            nearest_offer(&nearest, source->name);
    }
    if (!name)
        return 0;
    return nearest_error(&nearest, "sampled event", error);
}

int call_tree_read(const Export *export, const char *source, CallTree *ret, Error *error)
{
    const json_t *options = export->invocation->options;
    const Profile *profile = &ret->profile;
    ProfileQuery query = {export->invocation->client, export->session, export->select,
                          json_get_string(options, "phase"), /* timeline */ false};
    int r = profile_read(&query, &ret->profile, error);
    if (r == 0)
        r = choose_source(ret, source, error);
    if (r < 0)
        return r;

    SCOPED(strings_done) Strings labels = profile_labels(profile, json_get_bool(options, "lines"));
    CallNode *root = xmemdup(&(CallNode){.label = xstrdup("all"), .kind = "thread"}, sizeof(CallNode));
    ARRAY_FOREACH (sample, profile->samples)
        if (&profile->sources.items[sample->source] == ret->source)
            add_sample(root, profile, labels.items, sample);
    lay_out(ret, root);
    return 0;
}

int call_tree_read_alone(const Export *export, CallTree *ret, Error *error)
{
    static const char *const for_counters[] = {"step", "by", "metrics", "sort", "top"};
    for (size_t i = 0; i < LENGTH_OF(for_counters); i++)
        if (json_object_get(export->select, for_counters[i]))
            return error_set(error, ERROR_USAGE,
                             "--%s is for counters; select stacks with --since, --until, --phase, --cgroup or -e",
                             for_counters[i]);
    const json_t *events = json_object_get(export->select, "events");
    if (json_array_size(events) > 1)
        return error_set(error, ERROR_USAGE, "the stacks of different events cannot be added; give -e once");

    int r = call_tree_read(export, json_string_value(json_array_get(events, 0)), ret, error);
    if (r < 0)
        return r;
    if (!ret->source)
        log_warning("there are no samples in this selection");
    ARRAY_FOREACH (source, ret->profile.sources) {
        SCOPED(free) char *description = source_describe(source);
        if (!events && source != ret->source && source->samples > 0)
            log_warning("left out, unless -e names them: %s", description);
    }
    return 0;
}
