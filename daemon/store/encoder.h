/* Frames in, one block out. It keeps only their encoded bits. */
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
