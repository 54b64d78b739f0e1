/* Named settings, as a command line or a configuration file gives them. */
#pragma once

#include "lib/json.h"

typedef enum {
    OPTION_FLAG,          /* true */
    OPTION_TEXT,          /* A string. */
    OPTION_TEXTS,         /* An array of strings: it may be repeated. */
    OPTION_NUMBER,        /* An integer from 1. */
    OPTION_DURATION,      /* An integer of nanoseconds. */
    OPTION_LONG_DURATION, /* The same, where it may well be months. */
    OPTION_SIZE,          /* An integer of bytes. */
} OptionType;

typedef struct {
    const char *name; /* Without its dashes. NULL ends a list. */
    char letter;
    OptionType type;
    const char *argument; /* For the help. */
    const char *help;
} Option;

/* Parses the text and puts it in `values` under the option's name. A flag takes NULL, or yes or no. */
int option_store(json_t *values, const Option *option, const char *text, Error *error);
