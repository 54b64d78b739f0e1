/* Which process a culprit's command was. */
#pragma once

#include "client/blame/blame.h"
#include "client/blame/wait_episode.h"

/* Gives the largest parts of the first episodes a `pid`, or if they were several processes, their number as
 * `processes`. The session must record processes. */
int wait_episodes_add_pids(const BlameRequest *request, const WaitEpisodes *episodes, Error *error);
