/* What a reader of a range fixes at its start, in one state of the store. Chunks change only by expiry, so their blocks
 * are read as they are reached. Batches are about to become chunks, so they are copied. There are few. */
#pragma once

#include "lib/budget.h"
#include "store/part_reader.h"

typedef struct {
    PartList parts;
    Map batch_names; /* A NameTable for each layout that has a batch in the range. */
    MemoryCharge charge;
} ScanPlan;

void scan_plan_done(ScanPlan *plan);
DEFINE_SCOPED_VALUE(ScanPlan, scan_plan_done)

/* The plan has just the parts that overlap the range. */
int scan_plan_make(Db *db, int64_t session, int64_t since_ns, int64_t until_ns, bool with_names, ScanPlan *ret,
                   Error *error);
/* Reads a chunk of the plan again. Its position is 0 if it has expired or was deleted, and its layout if it is lost. */
Part scan_plan_reread(Db *db, const Part *chunk);
