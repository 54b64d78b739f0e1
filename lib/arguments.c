#include "lib/arguments.h"

#include <getopt.h>

#include "lib/nearest.h"
#include "lib/text.h"

/* What getopt_long() returns for the first option that has no letter. */
#define FIRST_LONG_CODE 256

typedef ARRAY(const Option *) Options;

static Options flatten(const Option *const *lists)
{
    Options options = {0};
    for (; *lists; lists++) {
        for (const Option *option = *lists; option->name; option++) {
            bool hidden = false;
            ARRAY_FOREACH (earlier, options)
                hidden |= text_equal((*earlier)->name, option->name);
            if (!hidden)
                ARRAY_PUSH(options, option);
        }
    }
    return options;
}

static const Option *find_by_code(const Options *options, int code)
{
    ARRAY_FOREACH (option, *options)
        if (code == (*option)->letter || code == FIRST_LONG_CODE + (option - options->items))
            return *option;
    return NULL;
}

static int unknown_option(const Options *options, const char *argument, Error *error)
{
    const Option *known = optopt ? find_by_code(options, optopt) : NULL;
    if (known)
        return error_set(error, ERROR_USAGE, "--%s %s", known->name,
                         known->type == OPTION_FLAG ? "takes no value" : "needs a value");
    if (optopt)
        return error_set(error, ERROR_USAGE, "unknown option '-%c'; --help lists them", optopt);

    SCOPED(free) char *typed = xstrndup(argument, strcspn(argument, "="));
    Nearest nearest = {.typed = typed};
    ARRAY_FOREACH (option, *options) {
        SCOPED(free) char *choice = xasprintf("--%s", (*option)->name);
        if ((*option)->help)
            nearest_offer(&nearest, choice);
    }
    return nearest_error(&nearest, "option", error);
}

static int parse(int argc, char **argv, const Options *options, bool stop_early, json_t *values, Error *error)
{
    SCOPED(free) struct option *table = xcalloc(options->count + 1, sizeof(*table));
    SCOPED(free) char *letters = xcalloc(2 * options->count + 2, 1);
    char *end = stpcpy(letters, stop_early ? "+" : "");
    for (size_t i = 0; i < options->count; i++) {
        const Option *option = options->items[i];
        bool takes_value = option->type != OPTION_FLAG;
        table[i] = (struct option){.name = option->name, .has_arg = takes_value, .val = FIRST_LONG_CODE + i};
        if (option->letter)
            end += sprintf(end, "%c%s", option->letter, takes_value ? ":" : "");
    }

    opterr = optind = 0;
    for (int code; (code = getopt_long(argc, argv, letters, table, NULL)) != -1;) {
        const Option *option = code == '?' ? NULL : find_by_code(options, code);
        if (!option)
            return unknown_option(options, argv[optind - 1], error);
        if (option_store(values, option, option->type == OPTION_FLAG ? NULL : optarg, error) < 0)
            return code < FIRST_LONG_CODE ? error_prefix(error, "-%c: ", code)
                                          : error_prefix(error, "--%s: ", option->name);
    }
    return optind;
}

int arguments_parse(int argc, char **argv, const Option *const *lists, bool stop_early, json_t *values, Error *error)
{
    Options options = flatten(lists);
    int r = parse(argc, argv, &options, stop_early, values, error);
    free(options.items);
    return r;
}

void arguments_print_help(const Option *const *lists, FILE *out)
{
    Options options = flatten(lists);
    ARRAY_FOREACH (entry, options) {
        const Option *option = *entry;
        if (!option->help)
            continue;
        SCOPED(free) char *letter = option->letter ? xasprintf("-%c,", option->letter) : xstrdup("");
        SCOPED(free) char *spelling = xasprintf("--%s %s", option->name, option->argument ?: "");
        fprintf(out, "  %-3s %-21s  %s\n", letter, spelling, option->help);
    }
    free(options.items);
}
