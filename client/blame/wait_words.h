/* The sentences about a wait for a CPU. */
#pragma once

#include "client/blame/names.h"
#include "client/blame/wait_episode.h"

/* Such as "behind backup.service (gzip, pid 4121)". */
char *wait_culprit_text(const WaitEpisode *episode, const WaitCulprit *culprit, const CgroupNaming *naming);
/* The answer for someone who has just been paged. It follows the victim's name. */
char *wait_predicate(const WaitEpisode *episode, const CgroupNaming *naming);
/* It waited about as much just before. */
bool episode_is_chronic(const WaitEpisode *episode);
