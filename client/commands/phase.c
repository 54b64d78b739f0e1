#include "client/commands/change.h"

static const Option phase_options[] = {
    {"end", 0, OPTION_FLAG, NULL, "End the phase, and begin no other"},
    {0},
};

static int run_phase(const Invocation *invocation, Error *error)
{
    const char *label = invocation->argument_count > 0 ? invocation->arguments[0] : NULL;
    if (json_get_bool(invocation->options, "end") == (label != NULL))
        return error_set(error, ERROR_USAGE, "give either a phase's label or --end");
    return session_annotate(invocation, "SetPhase", "label", label, error);
}

static const Command command_phase = {
    .name = "phase",
    .usage = "[--session NAME] LABEL | --end",
    .summary = "Take a reading, and label the time from here on",
    .examples = "pmuctl phase load\npmuctl phase --end\npmuctl query --by phase --step all",
    .max_arguments = 1,
    .options = {phase_options, session_option},
    .run = run_phase,
};
REGISTER_COMMAND(command_phase);
