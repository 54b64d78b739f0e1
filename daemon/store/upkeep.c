#include "store/upkeep.h"

#include "store/salvage.h"

#define TRIM_TIMEOUT_MS 20

void upkeep_done(Upkeep *upkeep)
{
    free(upkeep->suspects.items);
}

void upkeep_start_over(Upkeep *upkeep)
{
    upkeep->conversion = upkeep->salvage = (UpkeepCursor){0};
}

static int give_pages_back(Upkeep *upkeep, Error *error)
{
    return vacuum_step(upkeep->writer_db, /* thorough */ false, error);
}

static int purge(Upkeep *upkeep, Error *error)
{
    int r = purge_step(upkeep->writer_db, error);
    upkeep->trim_due |= r > 0;
    return r;
}

static int pack(Upkeep *upkeep, Error *error)
{
    return pack_step(upkeep->writer_db, error);
}

static int verify(Upkeep *upkeep, Error *error)
{
    return verify_step(upkeep->writer_db, &upkeep->suspects, error);
}

static int convert(Upkeep *upkeep, Error *error)
{
    return convert_step(upkeep->writer_db, &upkeep->conversion, error);
}

static int expire(Upkeep *upkeep, Error *error)
{
    if (!upkeep->expires)
        return 0;
    int r = upkeep->retention_is_new ? expire_announce(upkeep->writer_db, error) : 0;
    if (r < 0)
        return r;
    upkeep->retention_is_new = false;
    r = expire_step(upkeep->writer_db, error);
    upkeep->trim_due |= r > 0 && upkeep->writer_db->volume == VOLUME_ROOMY;
    return r;
}

/* On a volume with no room for a second copy, the blocks stay in the damaged file, and readers find them there. */
static int salvage(Upkeep *upkeep, Error *error)
{
    WriterDb *writer_db = upkeep->writer_db;
    if (writer_db->is_capped_by_volume && writer_db_used_bytes(writer_db) > writer_db->retention.max_bytes / 2)
        return db_check(&writer_db->db, error);
    return salvage_step(writer_db, &writer_db->db, &upkeep->salvage, error);
}

static int trim(Upkeep *upkeep, Error *error)
{
    if (!upkeep->trim_due)
        return 0;
    int r = vacuum_step(upkeep->writer_db, /* thorough */ true, error);
    if (r == 0)
        r = writer_db_empty_wal(upkeep->writer_db, TRIM_TIMEOUT_MS, error);
    upkeep->trim_due = r != 0;
    return r;
}

/* The first that has work takes the step. Free pages go back first, since SQLite is slow to move pages among many. The
 * conversion comes before expiry, which would otherwise make up for the names of format 1 with history. */
static const struct {
    int (*run)(Upkeep *upkeep, Error *error);
    bool at_close, takes_long;
} steps[] = {
    {give_pages_back, .at_close = true},
    {purge, .at_close = false},
    {pack, .at_close = true},
    {verify, .takes_long = true},
    {convert, .at_close = true, .takes_long = true},
    {expire, .takes_long = true},
    {salvage, .takes_long = true},
    {trim, .at_close = true},
};

/* The other half of the WAL is for the commits that come while a reader, such as a backup, keeps it from starting over.
 */
static int make_room_in_wal(WriterDb *writer_db, Error *error)
{
    int64_t half = cap_wal_bytes(writer_db->retention.max_bytes) / 2;
    if (writer_db->wal_bytes < half)
        return 0;
    int r = writer_db_empty_wal(writer_db, TRIM_TIMEOUT_MS, error);
    if (r == 0 && writer_db->wal_bytes >= half)
        return error_set(error, -EAGAIN, "a reader keeps the WAL from starting over");
    return r;
}

static int take_first_step(Upkeep *upkeep, Error *error)
{
    for (size_t i = 0; i < LENGTH_OF(steps); i++) {
        if ((upkeep->closing && !steps[i].at_close) || (upkeep->without_room & 1U << i) != 0)
            continue;
        int r = steps[i].run(upkeep, error);
        if (r == -ENOSPC) {
            upkeep->without_room |= 1U << i;
            upkeep->lack_of_room = *error;
            /* This lets the WAL start over in the space that it has. */
            writer_db_checkpoint(upkeep->writer_db, NULL);
        } else if (r != 0) {
            upkeep->is_past_deletion = steps[i].takes_long;
            return r;
        }
    }
    if (upkeep->without_room != 0)
        *error = upkeep->lack_of_room;
    return upkeep->without_room != 0 ? -ENOSPC : 0;
}

int upkeep_step(Upkeep *upkeep, Error *error)
{
    Db *db = &upkeep->writer_db->db;
    int r = make_room_in_wal(upkeep->writer_db, error) ?: take_first_step(upkeep, error);
    if (db->damage.code < 0) {
        *error = db->damage;
        r = EXCHANGE(db->damage.code, 0);
    }
    db->bad_chunks.count = 0;
    if (r <= 0)
        upkeep->without_room = 0;
    return r;
}
