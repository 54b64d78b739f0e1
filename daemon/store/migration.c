#include "store/migration.h"

#include "lib/embed.h"
#include "store/format.h"

EMBED_FILE(format_1, SRCDIR "/daemon/store/format-1.sql");
EMBED_FILE(format_2, SRCDIR "/daemon/store/format-2.sql");

const char *const migrations[FORMAT_VERSION + 1] = {format_1, format_2};

int migrate(Db *db, const char *const *steps, int version, Error *error)
{
    for (; steps[version]; version++) {
        SCOPED(free)
        char *stamp =
            xasprintf("PRAGMA application_id = %d; PRAGMA user_version = %d", FORMAT_APPLICATION_ID, version + 1);
        db_script(db, "BEGIN IMMEDIATE");
        db_script(db, steps[version]);
        db_script(db, stamp);
        int r = db_commit(db, error);
        if (r < 0)
            return r;
    }
    return 0;
}
