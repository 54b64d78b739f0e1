/* Frames in, one block out. It keeps only their encoded bits.
 *
 * A frame has a roster of targets, and samples. A sample has a value, the raw count that the value was scaled from, a
 * coverage out of 1,000,000, and a quality: 0 exact, 1 scaled, 2 partial or 3 unknown. If a target of the roster has a
 * column but no sample for it, a count is an exact 0, and a gauge was not read. Column 512 + N holds, as bits, which of
 * CPUs 64N to 64N + 63 a cgroup or process ran on. Column 576 holds which of the layout's machine.disks a cgroup used,
 * with bit 63 for any other disk.
 *
 * A block is one zstd frame with its content size and checksum. It holds the header, the timeline, and then each series
 * in the order of the header's directory. Each of these is padded to whole bytes. bits.h defines the codes.
 *
 * The header:
 *   1 bit      Whether the block holds rollups.
 *   number     How many frames it has.
 *   number     The timeline's size in bytes.
 *   ids        Every target that is in a roster.
 *   number     How many series it has.
 * The directory follows in the header. For each series, in the order of target and then column:
 *   golomb(0)  Its target less the one before, starting from 0.
 *   golomb(0)  Its column. If the series before has the same target, less that series' column plus one.
 *   predicted  How many samples it has.
 *   number     Its size in bytes.
 *
 * The timeline, for each frame. Before the first, the roster is empty, the repeat is 0, and there is no phase.
 *   predicted  Its length.
 *   2 numbers  In the first frame: its monotonic end, and its offset, which is its wall end less its monotonic end.
 *   2 predicted
 *              In later frames: its monotonic start less the last frame's end, and zigzag of its offset less the first
 *              frame's.
 *   1 bit      Whether the next three fields follow.
 *     number   The repeat.
 *     1 bit    Whether the phase changes. If so, a number follows: 0 for no phase, or else the phase's length plus one,
 *              and then its UTF-8 bytes.
 *     ids      The targets that join or leave the roster.
 *   predicted  Rollups only: how many frames it sums.
 *   numbers    Rollups only: for each target that was there for only part of it, its id less the one before (starting
 *              from -1), and how long it was there. Then 0.
 *
 * A series, for each sample. Every field is predicted.
 *   Always       Twice the number of frames skipped since the last sample, plus 1 if the sample is detailed.
 *   Always       value
 *   If detailed  quality; coverage; zigzag of count - value * coverage / 1000000, computed without overflow. Any other
 *                sample is exact, has full coverage, and has a count equal to its value.
 *   In rollups   samples; lowest; highest - lowest. See rollup.h. */
#pragma once

#include <zstd.h>

#include "store/block.h"

typedef struct Encoder Encoder;

/* Takes either rollups or plain frames. */
Encoder *encoder_new(bool rollups);
void encoder_free(Encoder *encoder);
DEFINE_SCOPED(Encoder, encoder_free)

void encoder_add(Encoder *encoder, const Frame *frame);
size_t encoder_series(const Encoder *encoder);

/* What encoder_finish() compresses with, worth keeping from one block to the next. */
ZSTD_CCtx *compressor_new(void);
/* The same for names that are kept for long. */
ZSTD_CCtx *text_compressor_new(void);
DEFINE_SCOPED(ZSTD_CCtx, ZSTD_freeCCtx)

/* Call it once. */
Bytes encoder_finish(Encoder *encoder, ZSTD_CCtx *compressor);
