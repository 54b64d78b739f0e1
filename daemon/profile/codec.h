/* One segment of a profile, to blocks and back. This is a part of the store's format.
 *
 * A profile is a series of segments, and a segment is a series of blocks, about one a second. A name or a stack is
 * stored in the first block of its segment that needs it, so a segment is read from its start and expires whole. A
 * segment ends at a pause, after an hour, or when its names take 4 MiB of pmud's memory. Each event has its own
 * segments, and so has each call of AddProfile.
 *
 * A block has two pieces, `names` and `samples`. Each is a zstd frame with a checksum.
 *
 * `names` is a JSON array of entries. Each kind of entry is numbered through the segment: strings and stacks from 1,
 * and frames and threads from 0. String 0 is none, and stack 0 is the empty stack.
 *
 *   "text"                          A string, which the other entries give by its number.
 *   [name, unit, frequency]         What took the samples. The first block has it.
 *   [kind, function, file, line, module, build id]
 *                                   A frame. Kinds: 0 native, 1 kernel, 2 generated code, 3 Python. Line 0 is none.
 *   [distance, frame]               A stack: the stack `distance` numbers before this one, with one more inner frame.
 *   [pid, tid, command, cgroup]     A thread. A fifth member is its process's name, if that differs.
 *   {"frame": N, "function": TEXT}  A late name for frame N, which was generated code called [unknown]. It holds for
 *                                   the whole segment.
 *
 * `samples` is a stream of bits in the codes of store/bits.h. It starts with three numbers: zigzag of wall less
 * monotonic time, how many samples were lost, and how many rows there are. The rows start at the next whole byte. Each
 * predicted field is its own sequence within the block. A row is a sample or a state:
 *
 *   kind    predicted  A sample: 0 on a CPU, 1 interpreter, 2 native, 3 waiting, 7 waiting for the GIL, 8 a sleep that
 *                      ends at its time. A state: 4 ran, 5 waited for a CPU, 6 slept.
 *   thread  predicted
 *   time    Monotonic; for a state, its start. In the first row it is a number. Later it is predicted, as zigzag of the
 *           difference from the row before.
 * Then, for a sample:
 *   stack   number
 *   weight  predicted  In the source's unit.
 *   count   predicted
 * Or, for a state:
 *   length  number
 *   CPU     number */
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
