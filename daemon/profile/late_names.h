/* A segment's frames of generated code that had no name when they were sampled. A JVM writes its perf map only on
 * request or at its exit, so each such place is a frame of its own, which a later block can rename. */
#pragma once

#include "profile/codec.h"
#include "profile/symbols.h"

/* All zero is empty. */
typedef struct {
    Map by_binary;
    size_t count;
} LateNames;

/* The frame for this address, which the map did not name at this version. */
uint32_t late_names_frame(LateNames *late, SegmentEncoder *encoder, Binary *binary, uint64_t version, uint64_t address);
/* Renames the frames that their maps name by now, and forgets those whose maps are final. Returns whether it renamed
 * any. */
bool late_names_update(LateNames *late, SegmentEncoder *encoder, Symbols *symbols);
void late_names_done(LateNames *late);
