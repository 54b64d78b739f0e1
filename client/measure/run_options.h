/* The options that run and compare share. */
#pragma once

#include "client/measure/runner.h"

extern const Option repeat_options[];

/* Fills in all but the command, the repeats and --prepare. Release its spec afterwards, also after a failure. */
int run_request_read(const json_t *options, unsigned default_warmups, RunRequest *ret, Error *error);
/* Leaves in the spec only what pmud counts, and puts into `named` all that -e names. */
void run_request_choose_events(RunRequest *request, bool for_measurements, Strings *named);
