/* Reads processes' command lines, if pmud.conf allows that. Such a read takes the process's memory lock, and may fault
 * its pages in, so it can wait for any length of time. It is therefore done by threads that nothing ever waits for. */
#pragma once

#include "collect/task/activity.h"

#define MAX_COMMAND_LINE_BYTES 512

/* For the whole daemon. They are not allowed at first. */
void command_lines_allow(bool allowed);

typedef struct CommandLineRead CommandLineRead;

typedef struct {
    char *text;  /* The arguments with spaces between them, and "..." if it was cut. NULL if it could not be read. */
    uid_t owner; /* Root, if the kernel would not let the process's user look into it. */
} ProcessArguments;

/* Never waits. NULL if they are not allowed, or too many are waiting. */
CommandLineRead *command_line_read_begin(const TaskId *id);
/* NULL until it is done. */
const ProcessArguments *command_line_read_result(const CommandLineRead *read);
/* It need not be done. */
void command_line_read_unref(CommandLineRead *read);
