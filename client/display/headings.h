/* Lets the short headings that tables print, such as CPUWAIT, stand for their events and metrics. */
#pragma once

#include "client/command.h"

/* Replaces them in --sort, -e and -M of a command that reads. A heading does not say which of -e and -M it belongs to,
 * so either takes it. */
void headings_to_names(const Command *command, json_t *options);
