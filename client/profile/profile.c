#include "client/profile/profile.h"

#include <inttypes.h>

#include "lib/text.h"
#include "proto/interface.h"

#define MAX_NUMBER (INT64_MAX / 4)

void profile_done(Profile *profile)
{
    ARRAY_FOREACH (stack, profile->stacks)
        free((size_t *)stack->frames);
    free(profile->sources.items);
    free(profile->frames.items);
    free(profile->stacks.items);
    free(profile->threads.items);
    free(profile->samples.items);
    free(profile->states.items);
    json_decref(profile->texts);
}

static const char *keep_text(Profile *profile, const json_t *object, const char *key)
{
    json_t *text = json_object_get(object, key);
    if (!json_is_string(text))
        return NULL;
    json_array_append(profile->texts, text);
    return json_string_value(text);
}

static void read_names(Profile *profile, const json_t *reply)
{
    size_t i;
    const json_t *item;
    profile->session = keep_text(profile, reply, "session");
    profile->sources.count = 0;
    json_array_foreach (json_object_get(reply, "sources"), i, item)
        ARRAY_PUSH(profile->sources,
                   (ProfileSource){keep_text(profile, item, "name"), keep_text(profile, item, "unit"),
                                   json_get_integer(item, "frequency_hz"), json_get_integer(item, "samples"),
                                   json_get_integer(item, "lost")});
    json_array_foreach (json_object_get(reply, "frames"), i, item)
        ARRAY_PUSH(profile->frames,
                   (ProfileFrame){keep_text(profile, item, "kind"), keep_text(profile, item, "function"),
                                  keep_text(profile, item, "file"), keep_text(profile, item, "module"),
                                  json_get_integer(item, "line")});
    json_array_foreach (json_object_get(reply, "threads"), i, item)
        ARRAY_PUSH(profile->threads, (ProfileThread){json_get_integer(item, "pid"), json_get_integer(item, "tid"),
                                                     keep_text(profile, item, "command")});
}

static bool read_stacks(Profile *profile, const json_t *stacks)
{
    for (size_t i = 0; i < json_array_size(stacks); i++) {
        const json_t *stack = json_array_get(stacks, i);
        if (!json_is_array(stack))
            return false;
        size_t depth = json_array_size(stack);
        size_t *frames = xcalloc(depth + 1, sizeof(*frames));
        ARRAY_PUSH(profile->stacks, (ProfileStack){frames, depth});
        for (size_t level = 0; level < depth; level++) {
            frames[level] = json_integer_value(json_array_get(stack, level));
            if (!json_is_integer(json_array_get(stack, level)) || frames[level] >= profile->frames.count)
                return false;
        }
    }
    return true;
}

static int64_t cell(const json_t *columns, const char *name, size_t row)
{
    return json_integer_value(json_array_get(json_object_get(columns, name), row));
}

/* Whether each array has a number for each letter, and none so large that a sum could overflow. */
static bool columns_are_valid(json_t *columns, const char *letters)
{
    const char *name;
    json_t *column;
    json_object_foreach (columns, name, column) {
        if (json_is_array(column) && json_array_size(column) != strlen(letters))
            return false;
        for (size_t i = 0; !text_equal(name, "cpu") && i < json_array_size(column); i++)
            if ((uint64_t)json_integer_value(json_array_get(column, i)) > MAX_NUMBER)
                return false;
    }
    return true;
}

static bool read_samples(Profile *profile, json_t *columns)
{
    const char *categories = json_get_string(columns, "category");
    if (!columns_are_valid(columns, categories))
        return false;
    for (size_t i = 0; categories[i]; i++) {
        ProfileSample sample = {.source = cell(columns, "source", i),
                                .stack = cell(columns, "stack", i),
                                .thread = cell(columns, "thread", i),
                                .category = categories[i],
                                .weight = cell(columns, "weight", i),
                                .count = cell(columns, "count", i),
                                .monotonic_ns = cell(columns, "monotonic_ns", i)};
        if (sample.source >= profile->sources.count || sample.stack >= profile->stacks.count ||
            sample.thread >= profile->threads.count)
            return false;
        ARRAY_PUSH(profile->samples, sample);
    }
    return true;
}

static bool read_states(Profile *profile, json_t *columns)
{
    const char *letters = json_get_string(columns, "state");
    if (!columns_are_valid(columns, letters))
        return false;
    for (size_t i = 0; letters[i]; i++) {
        ThreadState state = {cell(columns, "thread", i), letters[i], cell(columns, "cpu", i),
                             cell(columns, "monotonic_ns", i), cell(columns, "length_ns", i)};
        if (state.thread >= profile->threads.count)
            return false;
        ARRAY_PUSH(profile->states, state);
    }
    return true;
}

static int on_reply(void *context, json_t *reply, Error *error)
{
    Profile *profile = context;
    print_notes(json_object_get(reply, "notes"));
    size_t sources = profile->sources.count;
    read_names(profile, reply);
    bool valid = profile->sources.count >= sources;
    if (valid)
        valid = read_stacks(profile, json_object_get(reply, "stacks"));
    if (valid)
        valid = read_samples(profile, json_object_get(reply, "samples"));
    if (valid)
        valid = read_states(profile, json_object_get(reply, "states"));
    if (!valid)
        return interface_malformed(error, "the parts of the profile do not fit together");
    return 0;
}

int profile_read(const ProfileQuery *query, Profile *ret, Error *error)
{
    static const char *const selecting[] = {"since", "until", "cgroups"};
    json_t *parameters = json_pack("{s:o, s:o, s:b}", "session", json_text(query->session), "phase",
                                   json_text(query->phase), "timeline", query->timeline);
    for (size_t i = 0; i < LENGTH_OF(selecting); i++)
        json_object_set(parameters, selecting[i], json_object_get(query->select, selecting[i]));
    ret->texts = json_array();
    return client_stream(query->client, "ReadProfile", parameters, on_reply, ret, error);
}

bool profile_is_absent(int code)
{
    return code == ERROR_UNKNOWN_NAME || code == ERROR_DENIED;
}

bool source_is_python(const ProfileSource *source)
{
    return text_equal(source->name, "python");
}

char *source_describe(const ProfileSource *source)
{
    SCOPED(free) char *name = text_printable(source->name);
    SCOPED(free) char *rate = source->frequency_hz ? xasprintf(" at %" PRId64 " Hz", source->frequency_hz) : NULL;
    return xasprintf("%" PRId64 " sample%s of %s%s, %" PRId64 " lost", source->samples, source->samples == 1 ? "" : "s",
                     name, rate ?: "", source->lost);
}

char *frame_place(const ProfileFrame *frame)
{
    return frame->file && frame->line > 0 ? xasprintf("%s:%d", basename(frame->file), frame->line) : NULL;
}

static char *frame_label(const ProfileFrame *frame, bool lines)
{
    SCOPED(free) char *place = lines || text_equal(frame->kind, "python") ? frame_place(frame) : NULL;
    SCOPED(free) char *label = NULL;
    if (place)
        label = xasprintf("%s (%s)", frame->function, place);
    else if (text_equal(frame->function, "[unknown]") && frame->module && *frame->module)
        label = *frame->module == '[' ? xstrdup(frame->module) : xasprintf("[%s]", basename(frame->module));
    return text_printable(label ?: frame->function);
}

Strings profile_labels(const Profile *profile, bool lines)
{
    Strings labels = {0};
    ARRAY_FOREACH (frame, profile->frames)
        ARRAY_PUSH(labels, frame_label(frame, lines));
    return labels;
}

const char *category_label(char category)
{
    if (category == CATEGORY_GIL)
        return "[GIL]";
    return category == CATEGORY_NATIVE ? "[native]" : category == CATEGORY_WAITING ? "[waiting]" : NULL;
}
