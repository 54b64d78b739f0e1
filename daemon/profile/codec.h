/* One segment of a profile, to blocks and back. docs/store-format.md defines the bytes. */
#pragma once

#include "profile/model.h"
#include "store/profiles.h"

typedef struct SegmentEncoder SegmentEncoder;

SegmentEncoder *segment_encoder_new(const StoredProfileSource *source);
void segment_encoder_free(SegmentEncoder *encoder);
DEFINE_SCOPED(SegmentEncoder, segment_encoder_free)

/* Each gives the number of its argument, which is stored only the first time. */
uint32_t segment_encoder_frame(SegmentEncoder *encoder, const StoredProfileFrame *frame);
uint32_t segment_encoder_call(SegmentEncoder *encoder, uint32_t caller_stack, uint32_t frame);
uint32_t segment_encoder_thread(SegmentEncoder *encoder, const StoredProfileThread *thread);

/* A frame that is never shared, so that it can be renamed. */
uint32_t segment_encoder_new_frame(SegmentEncoder *encoder, const StoredProfileFrame *frame);
/* Gives a frame another function, in earlier blocks too. */
void segment_encoder_rename(SegmentEncoder *encoder, uint32_t frame, const char *function);
/* Frees its tables. From then on it can only rename and flush. */
void segment_encoder_close_tables(SegmentEncoder *encoder);

void segment_encoder_add(SegmentEncoder *encoder, const ProfileRow *row);
/* The next block: what was added since the last one. `lost` samples belong to it too. */
ProfileBlock *segment_encoder_flush(SegmentEncoder *encoder, uint64_t lost);
/* Roughly the bytes held by its tables of interned strings, frames, stacks and threads. */
size_t segment_encoder_memory(const SegmentEncoder *encoder);

typedef struct {
    uint32_t caller, frame;
    uint32_t depth;
} StackNode;

/* All zero is the start of a segment. Any bytes are safe to give it: what makes no sense is -EBADMSG. */
typedef struct {
    StoredProfileSource source;
    Strings strings;
    size_t string_bytes;
    ARRAY(StoredProfileFrame) frames;
    ARRAY(StackNode) stacks;
    ARRAY(StoredProfileThread) threads;
    Strings late_names;
    bool may_rename; /* It has a frame that a later block may rename. */

    /* Of the last block. */
    ARRAY(ProfileRow) rows;
    int64_t wall_offset_ns;
    int64_t lost;
} SegmentDecoder;

int segment_decoder_load(SegmentDecoder *decoder, const ProfileBlock *block, Error *error);
/* Roughly the bytes that it holds. */
size_t segment_decoder_memory(const SegmentDecoder *decoder);
void segment_decoder_done(SegmentDecoder *decoder);
DEFINE_SCOPED_VALUE(SegmentDecoder, segment_decoder_done)

/* How each field of a block's rows is predicted. */
typedef struct {
    Predictor kind, thread, step, weight, count;
    uint64_t monotonic_ns;
} RowPredictors;
