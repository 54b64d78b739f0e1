/* The facts about the machine and the session that a formula names with #. */
#pragma once

#include "metrics/choice.h"

typedef enum {
    LITERAL_NUM_CPUS_ONLINE,
    LITERAL_NUM_CORES,
    LITERAL_NUM_DIES,
    LITERAL_NUM_PACKAGES,
    LITERAL_CORE_WIDE,
    LITERAL_COUNTS_CPUS,
    LITERAL_COUNTS_TASKS,
    LITERAL_SMT_ON,
    LITERAL_CORE_TYPES,
    LITERAL_HAS_PMEM,
    LITERAL_SLOTS,
    LITERAL_SYSTEM_TSC_FREQ,
} Literal;

/* A Literal, or ERROR_UNKNOWN_NAME with the nearest. */
int literal_find(const char *name, Error *error);
/* Whether the text starts with a literal's name. */
bool literal_begins(const char *text);
/* ERROR_UNMEASURABLE where this machine does not tell. */
int literal_value(Literal literal, const Host *host, const ChoiceRequest *request, double *ret, Error *error);

/* strcmp_cpuid_str(): whether this is that CPU, and on Arm, of that revision or a later one. */
bool cpuid_is_at_least(const char *cpuid, const char *wanted);
