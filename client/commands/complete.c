/* What the shells' completion asks: given the words so far, the last of them unfinished, what may it become? */
#include "client/client.h"
#include "client/display/column_facts.h"
#include "client/formats/format.h"
#include "lib/text.h"
#include "proto/terms.h"

typedef struct {
    const Command *command;
    const char *socket, *db;
    int arguments;         /* Of the command, before the last word. */
    const Option *pending; /* The last word is its value. */
    bool past_options;
    const char *word;
    size_t kept; /* How many bytes of it stay as they are: --option=, and the earlier items of a list. */
} CommandLine;

static void offer(const CommandLine *line, const char *candidate)
{
    SCOPED(free) char *printable = text_printable(candidate ?: "");
    if (candidate && text_equal(printable, candidate) && text_after(candidate, line->word + line->kept))
        printf("%.*s%s\n", (int)line->kept, line->word, candidate);
}

static void offer_words(const CommandLine *line, const char *const *words)
{
    for (; *words; words++)
        offer(line, *words);
}

/* Offers a member, be it a string or an array of them, of each object in the array that a method returns. */
static void offer_from(const CommandLine *line, PrivateUse use, const char *method, json_t *parameters,
                       const char *array, const char *const *members)
{
    SCOPED(client_free) Client *client = client_new(line->socket, line->db, use);
    SCOPED(json_decref) json_t *reply = NULL;
    SCOPED(strings_done) Strings names = {0};
    Error ignored;
    client_call(client, method, parameters, &reply, &ignored);
    size_t i;
    json_t *item;
    json_array_foreach (json_object_get(reply, array), i, item) {
        for (const char *const *member = members; *member; member++) {
            json_t *value = json_object_get(item, *member);
            offer(line, json_string_value(value));
            for (size_t j = 0; j < json_array_size(value); j++)
                strings_add_unique(&names, "%s", json_string_value(json_array_get(value, j)) ?: "");
        }
    }
    ARRAY_FOREACH (name, names)
        offer(line, *name);
}

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

static void offer_sessions(const CommandLine *line)
{
    offer_from(line, PRIVATE_READS, "List", NULL, "sessions", WORDS("name"));
}

static void offer_events(const CommandLine *line)
{
    const char *start = line->word + line->kept;
    json_t *parameters = *start ? json_pack("{ss+}", "pattern", start, "*") : NULL;
    offer_from(line, PRIVATE_NO_STORE, "ListEvents", parameters, "events", WORDS("name"));
}

static void offer_metrics(const CommandLine *line)
{
    offer_from(line, PRIVATE_NO_STORE, "Metrics", NULL, "metrics", WORDS("name", "sets"));
}

static void offer_values(CommandLine *line)
{
    const char *name = line->pending->name, *comma = strrchr(line->word, ',');
    if (comma && line->pending->type == OPTION_TEXTS)
        line->kept = comma + 1 - line->word;
    if (text_equal(name, "session"))
        offer_sessions(line);
    if (text_equal(name, "events") || text_equal(name, "event") || text_equal(name, "encode") ||
        text_equal(name, "sort"))
        offer_events(line);
    if (text_equal(name, "metrics") || text_equal(name, "sort"))
        offer_metrics(line);
    for (const ColumnFacts *facts = column_facts; text_equal(name, "sort") && facts->name; facts++)
        offer(line, facts->heading);
    if (text_equal(name, "cgroup"))
        offer_from(line, PRIVATE_READS, "Query",
                   json_pack("{s{ss ss ss}}", "select", "by", "cgroup", "step", "all", "since", "-1m"), "targets",
                   WORDS("name", "label"));
    if (text_equal(name, "by"))
        offer_words(line, scope_names);
    if (text_equal(name, "backend"))
        offer_words(line, WORDS("auto", "perf", "bpf"));
    if (text_equal(name, "nmi-watchdog"))
        offer_words(line, WORDS("auto", "off", "keep"));
}

/* What an argument is follows from its word in the command's usage. */
static void offer_arguments(const CommandLine *line)
{
    const char *usage = line->command->usage;
    if (!usage || line->arguments >= line->command->max_arguments || line->command->wraps_command ||
        strstr(usage, "--session"))
        return;
    if (text_after(usage, "FORMAT") && line->arguments == 0) {
        REGISTRY_FOREACH (format, pmuctl_formats)
            offer(line, (*format)->name);
    } else if (strstr(usage, "NAME")) {
        offer_sessions(line);
    } else if (text_equal(line->command->name, "events")) {
        offer_events(line);
    } else if (text_equal(line->command->name, "metrics")) {
        offer_metrics(line);
    }
}

/* The option that a word names. With `offering` it offers each instead. */
static const Option *walk_options(const CommandLine *line, const char *word, bool offering)
{
    const Option *lists[COMMAND_OPTION_LISTS];
    command_option_lists(line->command, lists);
    for (const Option *const *list = lists; *list; list++) {
        for (const Option *option = *list; option->name; option++) {
            SCOPED(free) char *spelling = xasprintf("--%s", option->name);
            const char *rest = text_after(word, spelling);
            if (offering && option->help && option == walk_options(line, spelling, /* offering */ false))
                offer(line, spelling);
            else if ((rest && (!*rest || *rest == '=')) || (option->letter && word[1] == option->letter && !word[2]))
                return option;
        }
    }
    return NULL;
}

static void take_value(CommandLine *line, const Option *option, const char *value)
{
    if (text_equal(option->name, "socket"))
        line->socket = value;
    if (text_equal(option->name, "db"))
        line->db = value;
}

static void take_word(CommandLine *line, const char *word)
{
    if (line->pending) {
        take_value(line, STEAL(line->pending), word);
    } else if (text_equal(word, "--")) {
        line->past_options = true;
    } else if (word[0] == '-' && word[1] && !line->past_options) {
        const Option *option = walk_options(line, word, /* offering */ false);
        if (option && strchr(word, '='))
            take_value(line, option, strchr(word, '=') + 1);
        else if (option && option->type != OPTION_FLAG)
            line->pending = option;
    } else if (line->command) {
        line->arguments++;
        line->past_options |= line->command->wraps_command;
    } else {
        command_find(word, &line->command, NULL);
    }
}

static int run_complete(const Invocation *invocation, Error *error)
{
    (void)error;
    CommandLine line = {.socket = inherited_socket(), .word = invocation->arguments[invocation->argument_count - 1]};
    for (int i = 0; i + 1 < invocation->argument_count; i++)
        take_word(&line, invocation->arguments[i]);
    bool is_option = !line.pending && !line.past_options && line.word[0] == '-';
    if (is_option && strchr(line.word, '=')) {
        line.pending = walk_options(&line, line.word, /* offering */ false);
        line.kept = strcspn(line.word, "=") + 1;
    }

    if (line.pending) {
        offer_values(&line);
    } else if (is_option) {
        walk_options(&line, "-", /* offering */ true);
    } else if (line.command) {
        offer_arguments(&line);
    } else {
        REGISTRY_FOREACH (command, pmuctl_commands)
            if ((*command)->summary)
                offer(&line, (*command)->name);
    }
    return 0;
}

static const Command command_complete = {
    .name = "complete",
    .usage = "-- WORD...",
    .min_arguments = 1,
    .max_arguments = INT_MAX,
    .run = run_complete,
};
REGISTER_COMMAND(command_complete);
