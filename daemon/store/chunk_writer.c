#include "store/chunk_writer.h"

#include <inttypes.h>

#include "lib/log.h"
#include "lib/timestamp.h"

/* Damage to a base costs all the chunks that use it. */
#define MAX_BASE_USES 16
/* Fewer bytes of names are not worth a row of their own. */
#define MIN_BASE_BYTES 256

static int64_t *session_bytes(SessionHead *head, BlockTable table)
{
    return table == BLOCK_FULL || table == BLOCK_FULL_NAMES ? &head->full_bytes : &head->rollup_bytes;
}

void chunk_add_block(Db *db, SessionHead *head, Part *chunk, BlockTable table, const Bytes *block)
{
    bool is_base = table == BLOCK_BASE_NAMES;
    db_run(db, block_tables[table].insert, DB_INT(is_base ? chunk->base : chunk->position),
           DB_BLOB(block->items, block->count));
    *session_bytes(head, table) += block->count;
    if (!is_base)
        *chunk_block_size(chunk, table) = block->count;
}

static void drop_block(Db *db, SessionHead *head, Part *chunk, BlockTable table)
{
    int64_t bytes = EXCHANGE(*chunk_block_size(chunk, table), 0);
    if (bytes > 0)
        db_run(db, block_tables[table].remove, DB_INT(chunk->position));
    *session_bytes(head, table) -= bytes;
}

void chunk_drop_full(Db *db, SessionHead *head, Part *chunk)
{
    drop_block(db, head, chunk, BLOCK_FULL);
    drop_block(db, head, chunk, BLOCK_FULL_NAMES);
}

void chunk_drop_rollups(Db *db, SessionHead *head, Part *chunk)
{
    drop_block(db, head, chunk, BLOCK_ROLLUPS);
}

void chunk_drop_blocks(Db *db, SessionHead *head, Part *chunk)
{
    chunk_drop_full(db, head, chunk);
    drop_block(db, head, chunk, BLOCK_ROLLUPS);
    drop_block(db, head, chunk, BLOCK_NAMES);
}

void chunk_drop_base(Db *db, SessionHead *head, const Part *chunk)
{
    head->rollup_bytes -=
        db_run(db, "DELETE FROM base_names WHERE position = ? RETURNING length(block)", DB_INT(chunk->base));
}

static void add_table(WriterDb *writer_db, SessionHead *head, Part *chunk, BlockTable table, const NameTable *names)
{
    SCOPED(bytes_done) Bytes block = names_encode(names, writer_db->text_compressor);
    chunk_add_block(&writer_db->db, head, chunk, table, &block);
}

/* Long-lived targets would repeat their names in every chunk. So consecutive chunks share a base, which has the targets
 * that the first of them had in common with the chunk before. Returns the base, which may be empty. */
static NameTable choose_base(WriterDb *writer_db, SessionHead *head, Part *chunk, const Part *before,
                             const NameTable *names)
{
    if (before->layout != chunk->layout || before->unconverted)
        return (NameTable){0};
    SCOPED(name_reader_done) NameReader reader = {.db = &writer_db->db};
    int r = name_reader_load_chunk(&reader, before, /* in_full */ false);
    if (r < 0)
        return (NameTable){0};
    if (before->base != 0 && before->base_uses < MAX_BASE_USES) {
        chunk->base = before->base;
        chunk->base_uses = before->base_uses + 1;
        return EXCHANGE(reader.base, (NameTable){0});
    }
    SCOPED(names_done) NameTable base = {0};
    ARRAY_FOREACH (entry, names->entries)
        if (names_have(&reader.names, names, entry))
            names_add(&base, names, entry);
    if (base.bytes.count < MIN_BASE_BYTES)
        return (NameTable){0};
    chunk->base = chunk->position;
    chunk->base_uses = 1;
    add_table(writer_db, head, chunk, BLOCK_BASE_NAMES, &base);
    return EXCHANGE(base, (NameTable){0});
}

void chunk_add_names(WriterDb *writer_db, SessionHead *head, Part *chunk, const Part *before, const NameTable *names)
{
    SCOPED(names_done) NameTable base = choose_base(writer_db, head, chunk, before, names);
    SCOPED(names_done) NameTable lasting = {0}, only_in_full = {0};
    ARRAY_FOREACH (entry, names->entries) {
        chunk->kinds |= kind_bit(entry->kind);
        if (!kind_is_rolled_up(entry->kind))
            names_add(&only_in_full, names, entry);
        else if (names_have(&base, names, entry))
            ARRAY_PUSH(lasting.entries, (NameEntry){.id = entry->id, .kind = entry->kind});
        else
            names_add(&lasting, names, entry);
    }
    add_table(writer_db, head, chunk, BLOCK_NAMES, &lasting);
    if (only_in_full.entries.count > 0 && chunk->full_bytes > 0)
        add_table(writer_db, head, chunk, BLOCK_FULL_NAMES, &only_in_full);
}

void log_lost_time(const Part *part, const char *what)
{
    log_warning("the %s of session %" PRId64 " from %s to %s are lost to damage in the store", what, part->session,
                timestamp_format(part->first_ns).text, timestamp_format(part->end_ns).text);
}
