/* What diff and compare print, and their exit status. */
#pragma once

#include "client/command.h"
#include "client/measure/comparison.h"

/* The limits and --markdown. */
extern const Option verdict_options[];

/* Call it before the work. */
int verdict_read_options(const Invocation *invocation, ChangeLimits *ret, Error *error);
/* Compares the other sides with the first, prints that, and returns the gate's status. */
int verdict_print(const Invocation *invocation, const Side *sides, size_t count, const ChangeLimits *limits);
