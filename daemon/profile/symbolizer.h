/* Names the frames of one source's raw samples, and hands them to the store in blocks. For one thread. */
#pragma once

#include "profile/raw_sample.h"
#include "profile/symbols.h"
#include "store/store.h"

typedef struct Symbolizer Symbolizer;

/* What the sources of a profile share. */
typedef struct {
    Symbols *symbols;
    Store *store;
    int64_t session;
    bool standing;
    Strings *notes; /* What goes wrong is added here. */
} SymbolizerSetup;

/* Borrows its arguments. */
Symbolizer *symbolizer_new(const StoredProfileSource *source, const SymbolizerSetup *setup);
void symbolizer_free(Symbolizer *symbolizer);

void symbolizer_add(Symbolizer *symbolizer, const RawSample *raw_sample);
void symbolizer_add_lost(Symbolizer *symbolizer, uint64_t samples);
/* Stores what was added since the last call, and names that have become known for earlier samples. */
void symbolizer_flush(Symbolizer *symbolizer);
/* The last flush. It stores even a source that has had no sample. */
void symbolizer_finish(Symbolizer *symbolizer);
/* All that was lost, also on the way to the store. */
uint64_t symbolizer_lost(const Symbolizer *symbolizer);
