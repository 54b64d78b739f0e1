/* Sums consecutive frames of one layout, minute, phase and repeat into one.
 *
 * A minute that spans two chunks has a rollup in each. A rollup has:
 *
 *   end, length, roster  The last frame's end, the sum of the lengths, and every target of any frame.
 *   value, count         The sums. For the columns from 512 on, which hold bits, the union.
 *   samples              How many frames had a sample. For a gauge, how many had a value, unless none had.
 *   coverage             The mean over those frames, weighted by their lengths.
 *   quality              That of all its frames if they agree, exact zeros included. Otherwise it is partial if any is
 *                        partial or unknown, and else scaled.
 *   lowest, highest      Of the single values, exact zeros included. */
#pragma once

#include "model/frame.h"

typedef struct Rollup Rollup;

Rollup *rollup_new(void);
void rollup_free(Rollup *rollup);
DEFINE_SCOPED(Rollup, rollup_free)

/* Adds a frame. Where that starts a new rollup, it returns the one before, and otherwise NULL. */
Frame *rollup_add(Rollup *rollup, const Frame *frame);
/* The rollup so far, or NULL if it has no frame. The next frame starts a new one. */
Frame *rollup_finish(Rollup *rollup);
