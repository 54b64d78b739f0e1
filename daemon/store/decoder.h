/* Blocks in, frames out, one at a time. Any bytes are safe to give it: what makes no sense is -EBADMSG. */
#pragma once

#include "lib/budget.h"
#include "store/block.h"

typedef struct Decoder Decoder;

/* Says what the ids and columns of blocks stand for. */
typedef struct {
    /* Gives a reference to the target, or NULL to leave it and its samples out. The answer is kept for as long as the
     * id is in one block after another. */
    int (*find_target)(void *context, uint32_t id, Target **ret, Error *error);
    /* Optional. Whether find_target must be asked again about an id that the last block had too. */
    bool (*has_changed)(void *context, uint32_t id);
    /* Optional. Whether a target that find_target gave needs `extra_columns` too. */
    bool (*wants_extra)(void *context, const Target *target);
    void *context;
    Layout *layout;
    ColumnSet columns, extra_columns; /* The others are not decoded. */
    /* Charge its memory to the calling thread's account. decoder_load() may then fail with ERROR_LIMIT, which is not
     * damage. */
    bool charged;
} BlockKey;

/* For any number of blocks of one layout. Frames share a roster across blocks until it changes. */
Decoder *decoder_new(const BlockKey *key);
void decoder_free(Decoder *decoder);
DEFINE_SCOPED(Decoder, decoder_free)

/* Starts on a block, which it copies. Only this calls find_target and has_changed, and it does so by rising id. */
int decoder_load(Decoder *decoder, const void *block, size_t size, Error *error);
/* Appends the ids of the targets that a block mentions. False if it is damaged. */
bool block_list_targets(ZSTD_DCtx *decompressor, const void *block, size_t size, TargetIds *ids);
/* 1 with a frame that is good until the next call, or 0 at the end of the block. */
int decoder_next(Decoder *decoder, const Frame **ret, Error *error);
