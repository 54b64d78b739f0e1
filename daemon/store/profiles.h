/* Profiles, as blocks whose bytes the store does not look into. The blocks of one segment build on each other: a name
 * is stored in the first that needs it. So a segment is read from its start, and expires whole. */
#pragma once

#include "store/bits.h"
#include "store/store.h"

/* Shared between threads. Only `refused` changes once it is handed on. */
typedef struct {
    atomic_uint references;
    int64_t segment;           /* Unique within its session. */
    int64_t part;              /* From 0. */
    int64_t first_ns, last_ns; /* The wall times that its samples lie between. */
    Bytes names, samples;
    atomic_bool refused; /* The queue was full, or the part before it has gone. No later part will be stored either. */
} ProfileBlock;

ProfileBlock *profile_block_ref(ProfileBlock *block);
void profile_block_unref(ProfileBlock *block);
DEFINE_SCOPED(ProfileBlock, profile_block_unref)

/* Whether a salvage put it in the place of a block that is lost. No real samples are as short. */
static inline bool profile_block_is_stand_in(const ProfileBlock *block)
{
    return block->names.count == 0 && block->samples.count == 1;
}

/* It never waits. False if the queue is full. */
bool store_add_profile(Store *store, int64_t session, ProfileBlock *block);

typedef struct {
    int64_t session;
    int64_t since_ns, until_ns;
    /* Gets each segment that reaches into the range, part by part. A part outside the range has no samples. A negative
     * result ends the scan and is returned. No transaction is open meanwhile. */
    int (*visit)(void *context, const ProfileBlock *block);
    void *context;
} ProfileScan;

/* -ENODATA, with no sentence, if the session has no profile at any time. -ENOENT if expiry or deletion overtakes it. */
int store_scan_profile(Store *store, const ProfileScan *scan, Error *error);
