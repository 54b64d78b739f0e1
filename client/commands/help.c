#include "client/commands/help.h"

#include "client/display/terminal.h"
#include "lib/arguments.h"

/* Where the second columns start. */
#define SUMMARY_COLUMN 12
#define OPTION_HELP_COLUMN 29

#define FIRST_STEPS                                                                                                    \
    "\nExamples:\n"                                                                                                    \
    "  # What is running, and what is waiting?\n"                                                                      \
    "  pmuctl top\n"                                                                                                   \
    "  # Who was slowed down in the last ten minutes, and by which process?\n"                                         \
    "  pmuctl blame --window 10m\n"                                                                                    \
    "  # Does the second command take over 5% more CPU time? If so, exit with 4.\n"                                    \
    "  pmuctl compare --fail-above task-clock=5% 'seq 3000000' 'seq 4000000'\n"                                        \
    "  # In which functions does a command spend its time?\n"                                                          \
    "  pmuctl record -- sh -c 'seq 1000000 | sort | tail -1'\n"

static void print_options(const Option *const *lists, FILE *out)
{
    SCOPED(free) char *text = NULL;
    size_t size;
    SCOPED(fclose) FILE *lines = open_memstream(&text, &size);
    if (!lines)
        return;
    arguments_print_help(lists, lines);
    fflush(lines);
    fputs("\nOptions:\n", out);
    char *rest = text;
    for (char *line = strsep(&rest, "\n"); line && *line; line = strsep(&rest, "\n")) {
        fprintf(out, "%.*s", OPTION_HELP_COLUMN, line);
        terminal_print_rest(out, OPTION_HELP_COLUMN, line + strnlen(line, OPTION_HELP_COLUMN));
    }
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(const Command *const *)a)->name, (*(const Command *const *)b)->name);
}

void help_print_overview(FILE *out)
{
    ARRAY(const Command *) commands = {0};
    REGISTRY_FOREACH (command, pmuctl_commands)
        if ((*command)->summary)
            ARRAY_PUSH(commands, *command);
    if (commands.count > 0)
        qsort(commands.items, commands.count, sizeof(*commands.items), compare_names);

    fputs("Usage: pmuctl [--socket PATH | --db FILE] COMMAND ...\n"
          "Record performance counters and pressure with pmud, and ask about them.\n\nCommands:\n",
          out);
    ARRAY_FOREACH (command, commands) {
        fprintf(out, "  %-*s", SUMMARY_COLUMN - 2, (*command)->name);
        terminal_print_rest(out, SUMMARY_COLUMN, (*command)->summary);
    }
    print_options((const Option *const[]){global_options, NULL}, out);
    fputs(FIRST_STEPS, out);
    fputs("\n'pmuctl COMMAND --help' shows a command's options and examples.\n", out);
    free(commands.items);
}

void help_print_command(const Command *command)
{
    printf("Usage: pmuctl %s%s%s\n%s.\n", command->name, command->usage && *command->usage ? " " : "",
           command->usage ?: "", command->summary ?: "For the shells' completion");
    if (command->print_details)
        command->print_details();
    if (command->options[0]) {
        const Option *lists[LENGTH_OF(command->options) + 1] = {0};
        memcpy(lists, command->options, sizeof(command->options));
        print_options(lists, stdout);
    }
    SCOPED(strings_done) Strings examples = {0};
    strings_split(&examples, command->examples ?: "", "\n");
    if (examples.count > 0)
        puts("\nExamples:");
    ARRAY_FOREACH (example, examples)
        printf("  %s\n", *example);
}
