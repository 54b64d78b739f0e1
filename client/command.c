#include "client/command.h"

#include "lib/environment.h"
#include "lib/log.h"
#include "lib/nearest.h"
#include "lib/text.h"
#include "proto/terms.h"

const Option global_options[] = {
    {"socket", 0, OPTION_TEXT, "PATH", "Ask the pmud on this socket (default $PMUD_SOCKET, or " DEFAULT_SOCKET ")"},
    {"db", 0, OPTION_TEXT, "FILE", "Use this store through a private pmud, with no service"},
    {"json", 0, OPTION_FLAG, NULL, "Print JSON, for programs"},
    {"help", 'h', OPTION_FLAG, NULL, "Show this help"},
    {"version", 0, OPTION_FLAG, NULL, "Show the version"},
    {0},
};

const Option without_profile[] = {
    {.name = "profile", .type = OPTION_FLAG},
    {.name = "sample-event", .type = OPTION_TEXT},
    {.name = "frequency", .letter = 'F', .type = OPTION_NUMBER},
    {.name = "call-graph", .type = OPTION_TEXT},
    {.name = "switches", .type = OPTION_FLAG},
    {0},
};

int command_find(const char *name, const Command **ret, Error *error)
{
    Nearest nearest = {.typed = name};
    REGISTRY_FOREACH (command, pmuctl_commands) {
        if (text_equal((*command)->name, name)) {
            *ret = *command;
            return 0;
        }
        if ((*command)->summary)
            nearest_offer(&nearest, (*command)->name);
    }
    return nearest_error(&nearest, "command", error);
}

void command_option_lists(const Command *command, const Option *lists[COMMAND_OPTION_LISTS])
{
    size_t count = 0;
    for (; command && count < LENGTH_OF(command->options) && command->options[count]; count++)
        lists[count] = command->options[count];
    lists[count] = global_options;
    lists[count + 1] = NULL;
}

bool command_has_option(const Command *command, const char *name)
{
    for (size_t i = 0; i < LENGTH_OF(command->options); i++)
        for (const Option *option = command->options[i]; option && option->name; option++)
            if (text_equal(option->name, name))
                return true;
    return false;
}

const char *inherited_socket(void)
{
    return environment_get("PMUD_SOCKET");
}

const char *invocation_session(const Invocation *invocation, int argument)
{
    return argument < invocation->argument_count ? invocation->arguments[argument] : environment_get("PMUD_SESSION");
}

void print_notes(const json_t *notes)
{
    for (size_t i = 0; i < json_array_size(notes); i++)
        log_warning("%s", json_string_value(json_array_get(notes, i)) ?: "");
}

void print_note_once(const char *text)
{
    static Strings printed;
    if (strings_contain(&printed, text))
        return;
    strings_add(&printed, text);
    log_warning("%s", text);
}
