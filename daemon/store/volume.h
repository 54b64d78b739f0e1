/* How much of its volume the store may take. */
#pragma once

#include "store/writer_db.h"

/* Sets WriterDb.volume and lowers Retention.max_bytes from `max_size`, by the room that the volume has now. */
void volume_fit(WriterDb *writer_db, const char *path, int64_t max_size);
