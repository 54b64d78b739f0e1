/* Changes the rows of sessions, and the state's count of them. Each function works within a transaction. */
#pragma once

#include "store/writer_db.h"

/* Adds or updates it. Returns about how many bytes that added. */
int64_t session_row_write(WriterDb *writer_db, const SessionRecord *record);
/* Takes its name, without which it is gone for every reader. Upkeep then removes its data in steps. */
void session_row_delete(Db *db, int64_t session);
/* Removes the row, once nothing else of the session is left. */
void session_row_remove(Db *db, int64_t session);
