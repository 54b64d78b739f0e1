/* A line for each stack: its frames from the outside in, joined by semicolons, then a space and a number. With a
 * baseline there are two numbers, before and after, as flamegraph.pl takes them. */
#include "client/formats/call_tree.h"
#include "lib/text.h"

typedef enum {
    FOLDED_SAMPLES,
    FOLDED_WEIGHT,
    FOLDED_MICROSECONDS,
} FoldedNumber;

static bool has_equal_weights(const Profile *profile, const ProfileSource *source)
{
    int64_t each = -1;
    ARRAY_FOREACH (sample, profile->samples) {
        if (&profile->sources.items[sample->source] != source)
            continue;
        if (sample->count == 0 || sample->weight % sample->count != 0 ||
            (each >= 0 && sample->weight / sample->count != each))
            return false;
        each = sample->weight / sample->count;
    }
    return true;
}

/* Viewers draw the number as the width, so it is a count of samples only if all of them weigh the same. */
static FoldedNumber choose_number(const ExportedProfile *input)
{
    const ProfileSource *source = input->source;
    if (!source)
        return FOLDED_SAMPLES;
    if (!text_equal(source->unit, "ns"))
        return FOLDED_WEIGHT;
    bool is_clock = !source_is_python(source) && !source_is_sleep(source) && !input->baseline_source;
    return is_clock && has_equal_weights(&input->profile, source) ? FOLDED_SAMPLES : FOLDED_MICROSECONDS;
}

static int64_t own_number(const CallWeights *weights, FoldedNumber number)
{
    if (number == FOLDED_SAMPLES)
        return weights->self_samples;
    return number == FOLDED_WEIGHT ? weights->self_weight : (weights->self_weight + 500) / 1000;
}

static void add_stack(Buffer *text, const char *const *labels, size_t depth)
{
    for (size_t level = 0; level < depth; level++) {
        for (const char *c = labels[level]; *c; c++)
            buffer_add_char(text, *c == ';' ? ':' : *c);
        buffer_add_char(text, level + 1 < depth ? ';' : ' ');
    }
}

static int write_folded(const Export *export, Error *error)
{
    SCOPED(exported_profile_done) ExportedProfile input = {0};
    int r = exported_profile_read(export, &input, error);
    if (r < 0)
        return r;

    SCOPED(call_tree_done) CallTree tree = call_tree_make(export, &input);
    FoldedNumber number = choose_number(&input);
    SCOPED(buffer_done) Buffer text = {0};
    SCOPED(free) const char **labels = xcalloc(tree.calls.count, sizeof(char *));
    for (size_t i = 1; i < tree.calls.count && r == 0; i++) {
        const CallNode *call = tree.calls.items[i];
        labels[call->depth - 1] = call->label;
        int64_t before = own_number(&call->before, number), now = own_number(&call->now, number);
        if (before == 0 && now == 0)
            continue;
        add_stack(&text, labels, call->depth);
        if (input.baseline_source) {
            buffer_add_integer(&text, before);
            buffer_add_char(&text, ' ');
        }
        buffer_add_integer(&text, now);
        buffer_add_char(&text, '\n');
        r = output_write_if_full(export->output, &text, error);
    }
    if (r < 0)
        return r;
    return output_write(export->output, &text, error);
}

static const Format format_folded = {
    .name = "folded",
    .summary = "A profile's stacks, one a line, for flame graph tools and speedscope",
    .options = call_tree_options,
    .of_profile = true,
    .write = write_folded,
};
REGISTER_FORMAT(format_folded);
