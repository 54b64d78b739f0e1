#include <fcntl.h>
#include <locale.h>

#include "client/client.h"
#include "client/commands/help.h"
#include "client/display/headings.h"
#include "client/display/terminal.h"
#include "client/output.h"
#include "lib/arguments.h"
#include "lib/log.h"
#include "lib/text.h"

/* argv starts with the command's name. */
static int parse_command_line(const Command *command, int argc, char **argv, Invocation *invocation, Error *error)
{
    const Option *lists[COMMAND_OPTION_LISTS];
    command_option_lists(command, lists);
    int first = arguments_parse(argc, argv, lists, command->wraps_command, invocation->options, error);
    if (first < 0)
        return first;
    invocation->arguments = argv + first;
    invocation->argument_count = argc - first;
    invocation->json = json_get_bool(invocation->options, "json");
    return 0;
}

static int check_arguments(const Command *command, const Invocation *invocation, Error *error)
{
    if (invocation->argument_count > command->max_arguments)
        return error_set(error, ERROR_USAGE, "unexpected argument '%s'; usage: pmuctl %s%s%s",
                         invocation->arguments[command->max_arguments], command->name, command->usage ? " " : "",
                         command->usage ?: "");
    if (invocation->argument_count < command->min_arguments)
        return error_set(error, ERROR_USAGE, "an argument is missing; usage: pmuctl %s %s", command->name,
                         command->usage);
    if (json_object_get(invocation->options, "socket") && json_object_get(invocation->options, "db"))
        return error_set(error, ERROR_USAGE, "give --socket or --db, not both");
    for (size_t i = 0; i < LENGTH_OF(command->options); i++)
        for (const Option *option = command->options[i]; option && option->name; option++)
            if (!option->help && json_object_get(invocation->options, option->name))
                return error_set(error, ERROR_USAGE, "%s takes no --%s; 'pmuctl start' does", command->name,
                                 option->name);
    return 0;
}

static int print_version(void)
{
    puts("pmuctl " PACKAGE_VERSION);
    return 0;
}

static int run_command(const Command *command, int argc, char **argv, json_t *options, Error *error)
{
    Invocation invocation = {.options = options};
    int r = parse_command_line(command, argc, argv, &invocation, error);
    if (r == 0 && json_get_bool(options, "help")) {
        help_print_command(command);
        return 0;
    }
    if (r == 0 && json_get_bool(options, "version"))
        return print_version();
    if (r == 0)
        r = check_arguments(command, &invocation, error);
    if (r < 0)
        return r;

    headings_to_names(command, options);
    bool for_programs = invocation.json || command->exports || json_object_get(options, "output");
    terminal_set_reader(!for_programs && isatty(STDOUT_FILENO));
    const char *socket = json_get_string(options, "socket") ?: inherited_socket();
    SCOPED(client_free) Client *client = client_new(socket, json_get_string(options, "db"), command->private_use);
    invocation.client = client;
    return command->run(&invocation, error);
}

static int run(int argc, char **argv, const Command **ret_command, Error *error)
{
    SCOPED(json_decref) json_t *options = json_object();
    int first = arguments_parse(argc, argv, (const Option *const[]){global_options, NULL}, /* stop_early */ true,
                                options, error);
    if (first < 0)
        return first;
    if (json_get_bool(options, "version"))
        return print_version();
    while (first < argc && text_equal(argv[first], "help")) {
        json_object_set_new(options, "help", json_true());
        first++;
    }
    if (first < argc) {
        int r = command_find(argv[first], ret_command, error);
        if (r < 0)
            return r;
        return run_command(*ret_command, argc - first, argv + first, options, error);
    }
    bool asked = json_get_bool(options, "help");
    help_print_overview(asked ? stdout : stderr);
    return asked ? 0 : EXIT_USAGE;
}

/* If a standard stream is closed, the next socket or file would get its number and be written to. So open /dev/null
 * there, in the wrong direction so that using it still fails, and close-on-exec so that no command inherits it. */
static void reserve_closed_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", (fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) | O_CLOEXEC);
}

/* A terminal would break a long list of choices within its words. */
static void print_error(const char *message)
{
    if (!isatty(STDERR_FILENO)) {
        log_error("%s", message);
        return;
    }
    int indent = fprintf(stderr, "%s: ", program_invocation_short_name);
    terminal_print_rest(stderr, MAX(indent, 0), message);
}

int main(int argc, char **argv)
{
    reserve_closed_streams();
    /* Only for the width of characters: numbers and dates read the same in every locale. */
    setlocale(LC_CTYPE, "C.UTF-8");

    Error error = {0};
    const Command *command = NULL;
    int r = run(argc, argv, &command, &error);
    int status = r;
    if (r >= 0)
        r = output_finish(&(Output){.stream = stdout}, &error);
    if (r >= 0)
        return status;
    if (error.message[0])
        print_error(error.message);
    return command && command->wraps_command ? EXIT_OWN_FAILURE : error_exit_status(r);
}
