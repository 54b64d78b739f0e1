/* perf's event syntax, taken apart. Nothing here looks at the machine. */
#pragma once

#include <linux/perf_event.h>
#include <stdint.h>

#include "lib/error.h"
#include "lib/strings.h"

#define EVENT_MAX_LENGTH 500
#define EVENT_MAX_COUNT 480

typedef struct {
    char *name;  /* Safe as a file's name. */
    char *value; /* NULL for a bare term. */
} Term;

typedef ARRAY(Term) Terms;

typedef struct {
    char *text;  /* As typed, with its group's modifiers. */
    char *pmu;   /* Of pmu/terms/, else NULL. It may turn out to be an event, as in cycles/name=a/. */
    char *event; /* Without modifiers. NULL for pmu/terms/. */
    Terms terms;
    char *label; /* Its name= term. */
    char *cpus;  /* Its cpu= term: a list of CPUs, or the PMU of a type of core. */
    char modifiers[16];
    unsigned group; /* The same number, from 1, for events between one pair of braces. */
} EventSpec;

typedef ARRAY(EventSpec) EventSpecs;

/* Each appends, and fails with ERROR_USAGE or ERROR_LIMIT. */
int event_list_parse(const char *list, EventSpecs *specs, Error *error);
int terms_parse(const char *text, Terms *terms, Error *error);
int event_spec_parse(const char *text, EventSpec *ret, Error *error);

void terms_done(Terms *terms);
DEFINE_SCOPED_VALUE(Terms, terms_done)
void event_spec_done(EventSpec *spec);
DEFINE_SCOPED_VALUE(EventSpec, event_spec_done)
void event_specs_done(EventSpecs *specs);
DEFINE_SCOPED_VALUE(EventSpecs, event_specs_done)

/* Replaces any term of that name. */
void terms_set(Terms *terms, const char *name, const char *value);
/* Sets the exclude bits that the letters stand for. */
void modifiers_apply(const char *modifiers, struct perf_event_attr *attr);
/* Whether the text can only name an entry of the folder that it is looked up in. */
bool is_plain_word(const char *text);
/* All of the text as a number without a sign. Base 0 is decimal, or hexadecimal after 0x. */
bool parse_unsigned(const char *text, int base, uint64_t *ret);
char *lower_case(const char *text);
