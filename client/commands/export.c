#include "client/formats/format.h"
#include "client/overwrite.h"
#include "client/profile/baseline.h"
#include "client/range.h"
#include "client/select.h"
#include "client/session.h"
#include "lib/text.h"

#define MAX_FORMAT_OPTIONS 32

/* Those of every format, since options may come before the format's name. */
static Option format_options[MAX_FORMAT_OPTIONS + 1];

static bool has_option(const Option *list, const char *name)
{
    for (; list && list->name; list++)
        if (text_equal(list->name, name))
            return true;
    return false;
}

__attribute__((constructor)) static void gather_format_options(void)
{
    size_t count = 0;
    REGISTRY_FOREACH (format, pmuctl_formats)
        for (const Option *option = (*format)->options; option && option->name; option++)
            if (!has_option(format_options, option->name) && count < MAX_FORMAT_OPTIONS)
                format_options[count++] = *option;
}

static int check_options(const Format *chosen, const json_t *given, Error *error)
{
    for (const Option *option = format_options; option->name; option++) {
        if (!json_object_get(given, option->name) || has_option(chosen->options, option->name))
            continue;
        SCOPED(strings_done) Strings takers = {0};
        REGISTRY_FOREACH (format, pmuctl_formats)
            if (has_option((*format)->options, option->name))
                strings_add(&takers, (*format)->name);
        SCOPED(free) char *names = strings_join(&takers, " and ");
        return error_set(error, ERROR_USAGE, "--%s is for %s, not for %s", option->name, names, chosen->name);
    }
    return 0;
}

static int compare_formats(const void *a, const void *b)
{
    return strcmp((*(const Format *const *)a)->name, (*(const Format *const *)b)->name);
}

static void print_formats(void)
{
    ARRAY(const Format *) formats = {0};
    REGISTRY_FOREACH (format, pmuctl_formats)
        ARRAY_PUSH(formats, *format);
    if (formats.count > 0)
        qsort(formats.items, formats.count, sizeof(*formats.items), compare_formats);
    puts("\nFormats:");
    ARRAY_FOREACH (format, formats)
        printf("  %-10s  %s\n", (*format)->name, (*format)->summary ?: "");
    free(formats.items);
}

static int run_export(const Invocation *invocation, Error *error)
{
    const char *path = json_get_string(invocation->options, "output");
    const Format *format = NULL;
    SCOPED(json_decref) json_t *select = NULL;
    SCOPED(output_done) Output output = {0};
    SCOPED(free) char *operand = NULL, *session = NULL, *named = NULL;
    int r = format_find(invocation->arguments[0], &format, error);
    if (r == 0)
        r = check_options(format, invocation->options, error);
    if (r == 0)
        r = range_resolve(invocation, invocation_session(invocation, 1),
                          (SessionCriteria){.profile = format->of_profile}, &operand, error);
    if (r == 0)
        r = select_from_options(invocation->options, &select, error);
    if (r == 0 && path)
        r = overwrite_check(invocation->client, path, error);
    if (r == 0 && format->of_profile)
        r = profile_operand_read(operand, select, &named, error);
    if (r == 0)
        r = session_choose(invocation->client, format->of_profile ? named : operand,
                           (SessionCriteria){.select = select, .profile = format->of_profile}, &session, error);
    if (r == 0)
        r = output_open(path, &output, error);
    if (r < 0)
        return r;
    SCOPED(note_list_done) NoteList notes = {0};
    r = format->write(&(Export){invocation, session, select, &output, &notes}, error);
    if (r < 0)
        return r;
    return output_finish(&output, error);
}

static const Option export_options[] = {
    {"output", 'o', OPTION_TEXT, "FILE", "Write to this file, which appears only once it is whole"},
    {0},
};

static const Command export_command = {
    .name = "export",
    .usage = "FORMAT [NAME]",
    .summary = "Write what a session recorded in a format for other programs",
    .examples = "pmuctl export csv\n"
                "pmuctl export jsonl system --since -1d --step 1m --by cgroup -o day.jsonl\n"
                "pmuctl export trace --merge result.json -o both.json",
    .print_details = print_formats,
    .min_arguments = 1,
    .max_arguments = 2,
    .options = {range_options, select_options, export_options, format_options},
    .exports = true,
    .private_use = PRIVATE_READS,
    .run = run_export,
};
REGISTER_COMMAND(export_command);
