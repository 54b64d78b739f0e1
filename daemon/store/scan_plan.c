#include "store/scan_plan.h"

void scan_plan_done(ScanPlan *plan)
{
    parts_done(&plan->parts);
    MAP_FOREACH (entry, &plan->batch_names) {
        names_done(entry->value);
        free(entry->value);
    }
    map_done(&plan->batch_names);
    memory_charge_done(&plan->charge);
}

static void load_batch_names(Db *db, ScanPlan *plan, const PartList *all, int64_t layout)
{
    SCOPED(name_reader_done) NameReader reader = {.db = db};
    name_reader_load_batches(&reader, all, layout);
    NameTable names = EXCHANGE(reader.names, (NameTable){0});
    map_put(&plan->batch_names, layout, xmemdup(&names, sizeof(names)));
}

static size_t plan_bytes(const ScanPlan *plan)
{
    size_t bytes = plan->parts.count * sizeof(Part);
    ARRAY_FOREACH (part, plan->parts)
        bytes += part->block.capacity;
    MAP_FOREACH (entry, &plan->batch_names)
        bytes += names_bytes(entry->value);
    return bytes;
}

int scan_plan_make(Db *db, int64_t session, int64_t since_ns, int64_t until_ns, bool with_names, ScanPlan *ret,
                   Error *error)
{
    SCOPED(sqlite3_reset) sqlite3_stmt *snapshot = db_hold_snapshot(db);
    SessionHead head = head_read(db, session);
    if (db_failed(db))
        return db_check(db, error);
    SCOPED(scan_plan_done) ScanPlan plan = {.parts = parts_find(db, &head, since_ns, until_ns)};
    ARRAY_FOREACH (part, plan.parts)
        if (with_names && part->is_batch && part_overlaps(part, since_ns, until_ns) &&
            !map_get(&plan.batch_names, part->layout))
            load_batch_names(db, &plan, &plan.parts, part->layout);

    size_t kept = 0;
    ARRAY_FOREACH (part, plan.parts) {
        bytes_done(&part->names);
        if (part_overlaps(part, since_ns, until_ns))
            plan.parts.items[kept++] = *part;
        else
            bytes_done(&part->block);
    }
    plan.parts.count = kept;
    /* The charge may wait for other callers, which no transaction should. */
    sqlite3_reset(snapshot);
    int r = db_check(db, error) ?: memory_charge_set(&plan.charge, plan_bytes(&plan), error);
    if (r == 0)
        *ret = EXCHANGE(plan, (ScanPlan){0});
    return r;
}

Part scan_plan_reread(Db *db, const Part *chunk)
{
    if (chunk->layout == 0)
        return *chunk;
    Part now = chunk_read(db, chunk->session, chunk->position);
    if (now.position != 0)
        return now;
    SessionHead head = head_read(db, chunk->session);
    if (head.id != 0 && !head.deleted && chunk->position > head.expired)
        db_fail_damaged(db, "a chunk is missing");
    if (!db_pass_damage(db))
        return (Part){0};
    now = *chunk;
    now.layout = 0;
    return now;
}
