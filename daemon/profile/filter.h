/* Which part of a profile a reader wants: by time, phase and cgroup. */
#pragma once

#include "profile/model.h"
#include "query/reply.h"

typedef struct ProfileFilter ProfileFilter;

/* Borrows the selection, and uses its times and cgroups. `phase` may be NULL. */
int profile_filter_new(Store *store, int64_t session, const Selection *selection, const char *phase,
                       const ReplyWriter *reply_writer, ProfileFilter **ret, Error *error);
void profile_filter_free(ProfileFilter *filter);
DEFINE_SCOPED(ProfileFilter, profile_filter_free)

/* Nothing outside this is wanted. */
TimeRange profile_filter_range(const ProfileFilter *filter);
/* Returns 1 if it does, and 0 if not. */
int profile_filter_wants_thread(ProfileFilter *filter, const StoredProfileThread *thread, Error *error);
#define ANY_PROCESS UINT32_MAX
/* Narrows a stretch of a process's wall time to its first wanted part. False if it has none. */
bool profile_filter_clip(const ProfileFilter *filter, uint32_t pid, TimeRange *stretch);
/* Once every thread has been seen: fails for a cgroup's name that means none, and notes any damage. */
int profile_filter_finish(const ProfileFilter *filter, NoteList *notes, Error *error);
