/* Which files are stores, and of which version. */
#pragma once

#include "lib/clock.h"
#include "store/session_head.h"

#define FORMAT_APPLICATION_ID 0x706d7564 /* "pmud" */
#define FORMAT_VERSION 2

/* The midpoints of a chunk's frames never fall, and span less than this. */
#define CHUNK_MAX_SPAN_NS NS_PER_HOUR

/* Refuses another program's database, and with -EPROTO a store from a newer release. */
int format_check(int64_t application_id, int64_t version, Error *error);
/* The version, which is 0 while the file is empty, or an error as above. */
int format_read(Db *db, Error *error);

/* Opens a store for reading only: a live one, a copy, or one in a folder that cannot be written to. Returns its
 * version, or an error. */
int format_open(const char *path, Db *ret, Error *error);
/* The same for a file that is known to be damaged. */
int format_open_damaged(const char *path, Db *ret, Error *error);

/* Whether an error of those two lies in the file's bytes, so that another try would not help. */
static inline bool format_is_unreadable(int code)
{
    return code == -EBADMSG || code == -EINVAL || code == -EPROTO;
}

/* The name of a file that was set aside is the store's, this, and a time. */
#define SET_ASIDE_INFIX ".corrupt-"
/* The file of the store's last salvage, or NULL if there is none any more. */
char *format_set_aside_path(Db *db, const StoreState *state);
/* Steps through the files that `db` is still being salvaged from: `last` is `db` at first, and then the last result.
 * NULL after the last file, or if one of them has failed. That failure is moved to `db`, which owns them all. */
Db *format_next_set_aside(Db *db, Db *last);

/* Where no lock could be taken, what was read holds only if no writer has come since. Returns `result` if so. */
int format_confirm(const char *path, const Db *db, int result, Error *error);
