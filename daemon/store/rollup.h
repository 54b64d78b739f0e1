/* Sums consecutive frames of one layout, minute, phase and repeat into one. */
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
