/* One cgroup's wait for a CPU over a stretch of time: the varlink type WaitEpisode, with its parts summed by culprit.
 */
#pragma once

#include "lib/json.h"
#include "proto/terms.h"

/* All the parts of one kind and cgroup. */
typedef struct {
    WaitCause cause;
    const char *path, *label; /* Either may be NULL. */
    bool below;               /* It stands for small or short-lived cgroups below that one. */
    double seconds, seconds_before;
    json_t *largest;  /* Its largest part that has a command, or else its largest. */
    Strings commands; /* Those that are a good share of it, the largest first. */
} WaitCulprit;

typedef struct {
    json_t *json; /* Borrowed. */
    const char *path, *label;
    int64_t since_ns, until_ns;
    double seconds, waited;
    double use, use_before;           /* In CPUs; NaN if that is not known. */
    ARRAY(WaitCulprit) culprits;      /* The largest first. */
    bool still_waiting;               /* At the end of a whole range, it was in a long wait that had yet to end. */
    bool holds_others_up, is_culprit; /* wait_episode.c explains these. */
} WaitEpisode;

typedef ARRAY(WaitEpisode) WaitEpisodes;

/* Reads them and ranks them. */
int wait_episodes_read(json_t *list, WaitEpisodes *ret, Error *error);
void wait_episodes_done(WaitEpisodes *episodes);
DEFINE_SCOPED_VALUE(WaitEpisodes, wait_episodes_done)

/* NULL if it did not wait at all. */
static inline const WaitCulprit *episode_first_culprit(const WaitEpisode *episode)
{
    return episode->culprits.count > 0 ? episode->culprits.items : NULL;
}

static inline bool episode_is_whole(const WaitEpisode *episode)
{
    return json_get_bool(episode->json, "whole");
}

bool episode_is_mostly(const WaitEpisode *episode, WaitCause cause);
/* Whether its own CPU use was clearly higher than just before. */
bool episode_use_rose(const WaitEpisode *episode);
