/* Reads the replies of ReadProfile. */
#pragma once

#include <stdint.h>

#include "client/client.h"
#include "client/display/quantity.h"

typedef struct {
    const char *kind, *function;
    const char *file, *module; /* NULL where unknown. */
    int line;
    const char *build_id;
} ProfileFrame;

typedef struct {
    const size_t *frames; /* Outermost first. */
    size_t depth;
} ProfileStack;

typedef struct {
    int pid, tid;
    const char *command;
    const char *process; /* NULL unless it is known to differ. */
} ProfileThread;

typedef struct {
    const char *name, *unit;
    int64_t frequency_hz, samples, lost;
    double cpu_share; /* NAN if it is not known. */
} ProfileSource;

enum {
    CATEGORY_INTERPRETER = 'i',
    CATEGORY_NATIVE = 'n',
    CATEGORY_WAITING = 'w',
    CATEGORY_GIL = 'g',
};

/* Whether its weight is time off the CPU. */
static inline bool category_is_wait(char category)
{
    return category == CATEGORY_WAITING || category == CATEGORY_GIL;
}

typedef struct {
    size_t source, stack, thread;
    char category;
    int64_t weight, count;
    int64_t monotonic_ns; /* Only on a timeline. */
} ProfileSample;

/* What it adds to SELF and TOTAL. */
static inline int64_t sample_busy_weight(const ProfileSample *sample)
{
    return category_is_wait(sample->category) ? 0 : sample->weight;
}

typedef struct {
    size_t thread;
    char state;
    int cpu;
    int64_t monotonic_ns, length_ns;
} ThreadState;

/* All zero is empty. Every index in it has been checked. */
typedef struct {
    const char *session;
    ARRAY(ProfileSource) sources;
    ARRAY(ProfileFrame) frames;
    ARRAY(ProfileStack) stacks;
    ARRAY(ProfileThread) threads;
    ARRAY(ProfileSample) samples;
    ARRAY(ThreadState) states;
    int64_t length_ns; /* How much of the selected time the session recorded. */
    json_t *texts;     /* Owns the strings. */
} Profile;

void profile_done(Profile *profile);
DEFINE_SCOPED_VALUE(Profile, profile_done)

typedef struct {
    Client *client;
    const char *session;  /* NULL for the daemon to choose. */
    const json_t *select; /* The varlink type Selection, or NULL. Its times and cgroups count. */
    const char *phase;    /* NULL for all. */
    bool timeline;        /* Samples come singly with their times, and so do thread states. Else they are summed. */
} ProfileQuery;

/* Prints the daemon's notes to standard error. The caller cleans up even after a failure. */
int profile_read(const ProfileQuery *query, Profile *ret, Error *error);

/* Whether the error says that the session has no profile, or none that the caller may read. */
bool profile_is_absent(int code);
bool source_is_python(const ProfileSource *source);
bool source_is_sleep(const ProfileSource *source);
/* Whether -e names it. With no names, or NULL, all but the sleeps are chosen. */
bool source_is_chosen(const ProfileSource *source, const Strings *names);
/* Fails if one of the names is no source's. */
int profile_check_events(const Profile *profile, const Strings *names, Error *error);
/* Such as "1204 samples of cpu-clock at 99 Hz, 0 lost, covering 98% of the CPU time". */
char *source_describe(const ProfileSource *source);
json_t *source_to_json(const ProfileSource *source, int64_t weight);
QuantityText source_format_weight(const ProfileSource *source, int64_t weight);
/* With its sign. */
QuantityText source_format_change(const ProfileSource *source, int64_t change);

/* Never NULL. */
const char *frame_module(const ProfileFrame *frame);
/* The file's name without its folder, and the line. NULL if they are unknown. */
char *frame_place(const ProfileFrame *frame);
/* For each frame, printable: its function or else its module, and with `lines` or for Python its place. */
Strings profile_labels(const Profile *profile, bool lines);
/* What to show as the innermost frame of a sample in this category, or NULL. */
const char *category_label(char category);
