/* Checks the shipped events and metrics against the loads, for a process and for the machine. */
#pragma once

#include "client/verify/trial.h"

int verify_counts(const Verifier *verifier, Error *error);
