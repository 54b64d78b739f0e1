/* Reads a range of one session, as store.h describes. It needs only a connection, and holds no transaction while it
 * calls back. Packing may go on meanwhile. If expiry or deletion overtakes a scan, it fails with -ENOENT. */
#pragma once

#include "store/db.h"
#include "store/metadata.h"

/* A callback's failure says nothing about the store, whatever its code. So it ends these two with 0, and is put in
 * `ret_callback`. */
int scan_frames_of(Db *db, const Scan *scan, int *ret_callback, Error *error);
int scan_targets(Db *db, const TargetSearch *search, int *ret_callback, Error *error);

int scan_stretches(Db *db, const Scan *scan, KindSet kinds, Stretches *ret, Error *error);
int scan_kinds(Db *db, int64_t session, int64_t since_ns, int64_t until_ns, KindSet *ret, Error *error);
