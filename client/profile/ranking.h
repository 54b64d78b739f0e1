/* One source's samples, summed by function, line, module, process or thread. */
#pragma once

#include "client/profile/profile.h"
#include "lib/map.h"

typedef enum {
    RANK_BY_FUNCTION,
    RANK_BY_LINE,
    RANK_BY_MODULE,
    RANK_BY_PROCESS,
    RANK_BY_THREAD,
} RankBy;

/* By RankBy, and NULL at the end. */
extern const char *const rank_by_names[];

typedef struct {
    RankBy by;
    /* Keys leave out what differs between two builds or runs: paths, the modules of functions, and process ids. */
    bool comparable;
    /* At most one is set. The rows are then that function's neighbours, with the samples that have the two in a row. */
    const char *callers_of, *callees_of;
} RankRequest;

typedef struct {
    char *key;
    const ProfileFrame *frame;   /* NULL for a process or a thread. */
    const ProfileThread *thread; /* For a process, any of its threads. */
    const char *command;         /* The thread's or the process's name. */
    int64_t self, total;         /* Weights on a CPU: in it, and in it or what it called. */
    int64_t samples, interpreter_ns, native_ns, waiting_ns, gil_ns;
    const ProfileSample *last; /* The last one added to `total`, so that recursion counts once. */
} HotSpot;

typedef struct {
    ARRAY(HotSpot *) spots; /* Hottest first. */
    Map by_key;
    int64_t weight;
    int64_t function_weight; /* The total of the function whose neighbours these are. */
    bool gil_waits;
} HotSpots;

HotSpots ranking_make(const Profile *profile, const ProfileSource *source, RankRequest request);
void hot_spots_done(HotSpots *ranking);
DEFINE_SCOPED_VALUE(HotSpots, hot_spots_done)

double ranking_percent(const HotSpots *ranking, int64_t weight);
/* Fails, with the nearest name, unless some frame is of this function. A C++ name may leave out the parameters. */
int ranking_check_function(const Profile *profile, const char *name, Error *error);
