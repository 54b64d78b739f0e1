/* A line for each stack: its frames from the outside in, joined by semicolons, then a space and a number. */
#include "client/formats/call_tree.h"

static void add_line(Buffer *text, const char *const *labels, size_t depth, int64_t number)
{
    for (size_t level = 0; level < depth; level++) {
        for (const char *c = labels[level]; *c; c++)
            buffer_add_char(text, *c == ';' ? ':' : *c);
        buffer_add_char(text, level + 1 < depth ? ';' : ' ');
    }
    buffer_add_integer(text, number);
    buffer_add_char(text, '\n');
}

/* Python's samples differ in length, so there it is microseconds. */
static int64_t own_number(const CallTree *tree, const CallNode *call)
{
    return source_is_python(tree->source) ? (call->self_weight + 500) / 1000 : call->self_samples;
}

static int write_folded(const Export *export, Error *error)
{
    SCOPED(call_tree_done) CallTree tree = {0};
    int r = call_tree_read_alone(export, &tree, error);
    if (r < 0)
        return r;

    SCOPED(buffer_done) Buffer text = {0};
    SCOPED(free) const char **labels = xcalloc(tree.calls.count, sizeof(char *));
    for (size_t i = 1; i < tree.calls.count && r == 0; i++) {
        const CallNode *call = tree.calls.items[i];
        labels[call->depth - 1] = call->label;
        if (own_number(&tree, call) > 0)
            add_line(&text, labels, call->depth, own_number(&tree, call));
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
