/* Where a session's sources put their targets and samples, and where its frames come from. */
#pragma once

#include "collect/tally.h"

typedef struct FrameBuilder FrameBuilder;

FrameBuilder *builder_new(Layout *layout);
void builder_free(FrameBuilder *builder);

/* Takes the target over and returns its id. It is in the next frame, and in each one until it is retired. One
 * that has the kind, key, name and columns of a target that was dropped lately gets that one's id. */
uint32_t builder_add_target(FrameBuilder *builder, Target *target);
/* Takes over a reference to a target that it had before, which is back with the same id. */
void builder_return_target(FrameBuilder *builder, Target *target);
/* Takes over a copy of a target with a new label, aliases or details. Other columns need a new target. */
void builder_replace_target(FrameBuilder *builder, Target *target);
const Target *builder_target(const FrameBuilder *builder, uint32_t id);
/* The next frame is its last. */
void builder_retire_target(FrameBuilder *builder, uint32_t id);
/* It is in no further frame. The next frame must have no sample of it. */
void builder_drop_target(FrameBuilder *builder, uint32_t id);
/* The same for a target that cannot return. */
void builder_end_target(FrameBuilder *builder, uint32_t id);

/* In any order, though at most once a frame for each target and column. Exact zeros are left out here. */
void builder_add_tally(FrameBuilder *builder, uint32_t target, size_t column, const Tally *tally);
void builder_add_exact(FrameBuilder *builder, uint32_t target, size_t column, uint64_t value);
void builder_add_unknown(FrameBuilder *builder, uint32_t target, size_t column);
void builder_add_cpus_used(FrameBuilder *builder, uint32_t target, const uint64_t *words, size_t word_count);

/* The caller fills in the times. */
Frame *builder_finish(FrameBuilder *builder);
