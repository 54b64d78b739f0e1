#include "client/profile/profile.h"

#include <inttypes.h>
#include <math.h>

#include "lib/nearest.h"
#include "lib/text.h"
#include "proto/interface.h"
#include "proto/profile_terms.h"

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

static double read_share(const json_t *share)
{
    return json_is_number(share) ? json_number_value(share) : NAN;
}

static void read_names(Profile *profile, const json_t *reply)
{
    size_t i;
    const json_t *item;
    profile->session = keep_text(profile, reply, "session");
    profile->length_ns = json_get_integer(reply, "length_ns");
    profile->sources.count = 0;
    json_array_foreach (json_object_get(reply, "sources"), i, item)
        ARRAY_PUSH(profile->sources,
                   (ProfileSource){keep_text(profile, item, "name"), keep_text(profile, item, "unit"),
                                   json_get_integer(item, "frequency_hz"), json_get_integer(item, "samples"),
                                   json_get_integer(item, "lost"), read_share(json_object_get(item, "cpu_share"))});
    json_array_foreach (json_object_get(reply, "frames"), i, item)
        ARRAY_PUSH(profile->frames,
                   (ProfileFrame){keep_text(profile, item, "kind"), keep_text(profile, item, "function"),
                                  keep_text(profile, item, "file"), keep_text(profile, item, "module"),
                                  json_get_integer(item, "line"), keep_text(profile, item, "build_id")});
    json_array_foreach (json_object_get(reply, "threads"), i, item)
        ARRAY_PUSH(profile->threads,
                   (ProfileThread){json_get_integer(item, "pid"), json_get_integer(item, "tid"),
                                   keep_text(profile, item, "command"), keep_text(profile, item, "process")});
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
    json_t *parameters = json_pack("{s:o, s:o, s:b, s:b}", "session", json_text(query->session), "phase",
                                   json_text(query->phase), "timeline", query->timeline, "sleeps", true);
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

bool source_is_sleep(const ProfileSource *source)
{
    return text_equal(source->name, SOURCE_SLEEP);
}

/* A user who may not sample the kernel gets the :u without having typed it. */
static bool source_has_name(const ProfileSource *source, const char *name)
{
    const char *rest = text_after(source->name, name);
    return rest && (!*rest || text_equal(rest, ":u"));
}

bool source_is_chosen(const ProfileSource *source, const Strings *names)
{
    if (!names || names->count == 0)
        return !source_is_sleep(source);
    ARRAY_FOREACH (name, *names)
        if (source_has_name(source, *name))
            return true;
    return false;
}

int profile_check_events(const Profile *profile, const Strings *names, Error *error)
{
    for (size_t i = 0; names && i < names->count; i++) {
        Nearest nearest = {.typed = names->items[i]};
        bool found = false;
        ARRAY_FOREACH (source, profile->sources) {
            found |= source_has_name(source, nearest.typed);
            nearest_offer(&nearest, source->name);
        }
        if (!found && text_equal(nearest.typed, SOURCE_SLEEP))
            return error_set(
                error, ERROR_UNKNOWN_NAME,
                "session '%s' has no stacks of sleeps; 'record -e sched:sched_switch' and 'start --profile "
                "--switches' take them, if they may sample the kernel",
                profile->session);
        if (!found)
            return nearest_error(&nearest, "sampled event", error);
    }
    return 0;
}

static char *describe_cpu_share(double share)
{
    if (isnan(share))
        return xstrdup("an unknown share");
    return xasprintf("%.*f%%", share < 0.1 ? 1 : 0, 100 * share);
}

char *source_describe(const ProfileSource *source)
{
    const char *plural = source->samples == 1 ? "" : "s";
    if (source_is_sleep(source))
        return xasprintf("%" PRId64 " sample%s of " SOURCE_SLEEP ", %" PRId64 " lost", source->samples, plural,
                         source->lost);
    SCOPED(free) char *name = text_printable(source->name), *share = describe_cpu_share(source->cpu_share);
    SCOPED(free) char *rate = source->frequency_hz ? xasprintf(" at %" PRId64 " Hz", source->frequency_hz) : NULL;
    return xasprintf("%" PRId64 " sample%s of %s%s, %" PRId64 " lost, covering %s of the CPU time", source->samples,
                     plural, name, rate ?: "", source->lost, share);
}

json_t *source_to_json(const ProfileSource *source, int64_t weight)
{
    return json_pack("{s:s, s:s, s:o, s:I, s:I, s:o, s:I}", "name", source->name, "unit", source->unit, "frequency_hz",
                     source->frequency_hz ? json_integer(source->frequency_hz) : json_null(), "samples",
                     (json_int_t)source->samples, "lost", (json_int_t)source->lost, "cpu_share",
                     json_finite(source->cpu_share), "weight", (json_int_t)weight);
}

QuantityText source_format_weight(const ProfileSource *source, int64_t weight)
{
    Value value = {.present = true, .whole = true, .quality = QUALITY_EXACT, .integer = weight, .real = weight};
    return quantity_format(&value, source->unit);
}

QuantityText source_format_change(const ProfileSource *source, int64_t change)
{
    QuantityText text = {"0"};
    if (change != 0)
        snprintf(text.text, sizeof(text.text), "%c%.30s", change > 0 ? '+' : '-',
                 source_format_weight(source, llabs(change)).text);
    return text;
}

const char *frame_module(const ProfileFrame *frame)
{
    const char *module = frame->module ?: frame->file;
    return module ?: frame->function[0] == '[' ? frame->function : FUNCTION_UNKNOWN;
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
    else if (text_equal(frame->function, FUNCTION_UNKNOWN) && frame->module && *frame->module)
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
