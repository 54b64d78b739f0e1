/* Names the frames of raw samples, and hands them to the store in blocks. No address goes further. For one thread. */
#pragma once

#include "profile/raw_sample.h"
#include "store/store.h"

typedef struct Symbolizer Symbolizer;

/* Borrows its arguments. What goes wrong is added to `notes`. */
Symbolizer *symbolizer_new(const StoredProfileSource *source, Store *store, int64_t session, bool standing,
                           Strings *notes);
void symbolizer_free(Symbolizer *symbolizer);

void symbolizer_add(Symbolizer *symbolizer, const RawSample *raw_sample);
void symbolizer_add_lost(Symbolizer *symbolizer, uint64_t samples);
/* Stores what was added since the last call. */
void symbolizer_flush(Symbolizer *symbolizer);
/* All that was lost, also on the way to the store. */
uint64_t symbolizer_lost(const Symbolizer *symbolizer);
