/* A cursor over one session's frames. It holds no transaction between calls, and its memory does not grow with the
 * range. Packing may go on meanwhile. If expiry or deletion overtakes the cursor, it fails with -ENOENT. */
#pragma once

#include "store/db.h"
#include "store/metadata.h"

typedef struct Cursor Cursor;

/* The connection and what the scan points at must outlive the cursor. Scan.visit is not used. */
int cursor_open(Db *db, const Scan *scan, Cursor **ret, Error *error);
void cursor_close(Cursor *cursor);
DEFINE_SCOPED(Cursor, cursor_close)

/* 1 with a frame that is good until the next call, or 0 at the end. */
int cursor_next(Cursor *cursor, const Frame **ret, Error *error);
