#include "client/commands/change.h"

static int run_mark(const Invocation *invocation, Error *error)
{
    Strings words = {.items = invocation->arguments, .count = invocation->argument_count};
    SCOPED(free) char *text = strings_join(&words, " ");
    return session_annotate(invocation, "AddMark", "text", text, error);
}

static const Command command_mark = {
    .name = "mark",
    .usage = "[--session NAME] TEXT",
    .summary = "Put a note on a session's timeline",
    .examples = "pmuctl mark 'deploy 42'\n"
                "pmuctl query --since 'deploy 42'",
    .min_arguments = 1,
    .max_arguments = INT_MAX,
    .options = {session_option},
    .run = run_mark,
};
REGISTER_COMMAND(command_mark);
