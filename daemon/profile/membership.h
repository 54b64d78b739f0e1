/* Which cgroup a sample was taken in, and whether the session wants it. */
#pragma once

#include "collect/spec.h"

typedef struct Membership Membership;

/* Without a cgroup tree it knows of none. */
Membership *membership_new(const CollectSpec *spec);
void membership_free(Membership *membership);

/* 0 if that cannot be found out. */
uint64_t membership_of_thread(Membership *membership, pid_t tid);
/* NULL for an unknown cgroup. It is good until the next call. */
const char *membership_path(Membership *membership, uint64_t id);
/* Whether it is one of the session's cgroups, or below one. */
bool membership_wants(Membership *membership, uint64_t id);

/* Records the path from a PERF_RECORD_CGROUP, since the cgroup may be gone before it can be looked up. */
void membership_note(Membership *membership, uint64_t id, const char *path);
/* Forgets what has gone, and notices containers that have been named meanwhile. */
void membership_refresh(Membership *membership);
