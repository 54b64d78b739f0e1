/* Helps with a name that is not among the choices: it suggests one that is near, or else lists them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "lib/error.h"

/* Start with `Nearest nearest = {.typed = name};` and offer every valid choice. */
typedef struct {
    const char *typed;
    const char *lister; /* Optional: the command that lists the choices, for when they are too many. */
    size_t distance;
    char choice[512]; /* Empty unless something near was offered. */
    char listed[512]; /* The first choices, with commas between. */
    bool has_more;    /* They did not all fit. */
} Nearest;

typedef struct {
    char text[600];
} Advice;

void nearest_offer(Nearest *nearest, const char *choice);
/* The end of a sentence: "; did you mean 'choice'?", "; choose from a, b, c" or, with no choices, nothing. */
Advice nearest_advice(const Nearest *nearest);
/* Sets "unknown KIND 'typed'" with that advice, and returns ERROR_UNKNOWN_NAME. */
int nearest_error(const Nearest *nearest, const char *kind, Error *error);
/* The index of the word in a NULL-terminated list, or nearest_error(). */
int nearest_choose(const char *typed, const char *const *choices, const char *kind, Error *error);
