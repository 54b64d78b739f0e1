/* Brings top its values. One thread follows the session and one reads the rest, so that keys never wait for pmud. */
#pragma once

#include "client/top/origin.h"
#include "client/top/process_details.h"
#include "client/top/wait_page.h"

#define AT_LATEST INT64_MAX

/* The view and time that the user has chosen. */
typedef struct {
    TopView view;
    int64_t step_ns;
    int64_t at_ns; /* A time within the step, or AT_LATEST to follow. */
} Focus;

/* A part of the store. */
typedef struct {
    Track track;
    int64_t step_ns, since_ns, until_ns;
    char *cgroup;   /* If it had to be cut, the opened cgroup to which it was narrowed, or NULL. */
    char *problem;  /* Why it could not be read. */
    Strings damage; /* The daemon's notes on the times in it that are lost. */
} FetchedRange;

typedef struct {
    Client *client;
    int socket; /* A copy of the client's, to interrupt it with. */
    pthread_t thread;
    bool started;
} FetchThread;

typedef struct {
    const Origin *origin;
    char *address;
    int wake_fd; /* Readable when something below has changed. */
    FetchThread follower, reader;

    pthread_mutex_t lock; /* For all that follows, and for the functions that take a Focus. */
    pthread_cond_t focus_changed;
    Focus focus;
    char *cgroup; /* The one whose commands or processes are on show, or NULL for all. */
    Track recent[VIEW_COUNT];
    bool filled_in[VIEW_COUNT]; /* `recent` has been given what was stored before it. */
    FetchedRange past[VIEW_COUNT];
    ProcessDetails details; /* Of the step on show, or until those are read of the one before. */
    WaitPage waits;
    int64_t last_ns;     /* The latest time that has values. */
    int64_t received_ns; /* When the follower last got some, on the monotonic clock. */
    bool following, closing;
    Error failure; /* If its code is not 0, top must exit. */
} Fetcher;

/* The threads take no signal. */
int fetcher_start(const Origin *origin, const char *address, Fetcher **ret, Error *error);
void fetcher_free(Fetcher *fetcher);
DEFINE_SCOPED(Fetcher, fetcher_free)

/* Starts reading what this focus lacks, in the background. */
void fetcher_focus(Fetcher *fetcher, Focus focus, const char *cgroup);

/* Takes the page over, and reads it in the background. */
void fetcher_ask_waits(Fetcher *fetcher, WaitPage page);

/* The values that a Focus points at. */
typedef struct {
    const Track *track; /* NULL while it is being read. */
    const Step *step;   /* NULL if nothing was measured then. */
    int64_t step_ns;
    const char *problem;
    const Strings *damage; /* May be NULL. */
} Moment;

/* The result is valid until the lock is released. */
Moment fetcher_moment(Fetcher *fetcher, Focus focus);
