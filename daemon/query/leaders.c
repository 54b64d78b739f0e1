/* A row whose targets have all departed is usually final, so the ranking prunes it if it is far from the top. But the
 * same name may come back days later, and is then the same series. So a Bloom filter remembers the pruned names. When a
 * row is pruned, or its step ends, and the filter seems to have its name, that name goes on a list of returners. After
 * the pass every name is in one of three states:
 *
 * - It was summed whole. The top ones of those are leaders.
 * - It was pruned for good, and the ranking has checked that it is below those.
 * - It is a returner. If those are few, they are all taken as leaders; otherwise one more pass ranks just them.
 *
 * If there are too many returners, or the ranking's check fails, the names are split by their hashes into four parts,
 * which are searched in the same way. The top of the whole is among the tops of the parts. The result is always that
 * of sorting every row, since a false positive of the filter only adds a leader. */
#include "query/leaders.h"

#include <assert.h>

#include "lib/log.h"

/* A small batch stays in the CPU's cache. A search that had to be split takes a large one, to need fewer parts. */
#define SMALL_BATCH 1024
#define LARGE_BATCH 65536
#define MAX_RETURNERS 65536
#define MAX_UNRANKED_RETURNERS 2048
#define SPLIT_INTO 4

/* The search of one part. */
typedef struct {
    const LeaderSearch *search;
    Leaders *leaders;
    HashPart part;
    Guess *guess;       /* Only in the first pass over all names. Otherwise NULL. */
    BloomFilter pruned; /* In the present step. */
    bool has_pruned;    /* In any step. */
    HashSet returners;
    MemoryCharge charge;
} NamePartSearch;

static void part_search_done(NamePartSearch *pass)
{
    bloom_filter_done(&pass->pruned);
    hash_set_done(&pass->returners);
    memory_charge_done(&pass->charge);
}

DEFINE_SCOPED_VALUE(NamePartSearch, part_search_done)

static bool has_too_many_returners(const NamePartSearch *pass)
{
    return pass->returners.count > MAX_RETURNERS;
}

static bool is_in_part(void *context, const char *name)
{
    const NamePartSearch *pass = context;
    return hash_part_has(pass->part, name_hash(name));
}

/* Returns whether the name seems to have been pruned earlier in the step. */
static bool check_return(NamePartSearch *pass, uint64_t hash)
{
    bool returned = bloom_filter_may_have(&pass->pruned, hash);
    if (returned)
        hash_set_add(&pass->returners, hash);
    return returned;
}

static bool may_have_returned(void *pass, const char *name)
{
    return check_return(pass, name_hash(name));
}

static int remember_pruned(void *context, const uint64_t *hashes, size_t count, Error *error)
{
    NamePartSearch *pass = context;
    int r = memory_charge_set(&pass->charge, BLOOM_FILTER_BYTES + hash_set_bytes(&pass->returners), error);
    if (r < 0)
        return r;
    pass->has_pruned = true;
    /* Nearly each look-up misses the cache. In a loop of their own, the misses overlap. */
    for (size_t i = 0; i < count; i++)
        check_return(pass, hashes[i]);
    for (size_t i = 0; i < count; i++)
        bloom_filter_add(&pass->pruned, hashes[i]);
    return has_too_many_returners(pass) ? RANKING_UNSURE : 0;
}

static int end_step(void *context, Error *error)
{
    (void)error;
    NamePartSearch *pass = context;
    bloom_filter_done(&pass->pruned);
    return has_too_many_returners(pass) ? RANKING_UNSURE : 0;
}

static int take_leader(void *context, const Record *record, const RollupDetail *rollup, Error *error)
{
    NamePartSearch *pass = context;
    Leaders *leaders = pass->leaders;
    const Sink *answer = pass->search->answer;
    if (answer && pass->part.count == 1 && pass->returners.count == 0) {
        leaders->answered = true;
        return answer->record(answer->context, record, rollup, error);
    }
    if (pass->guess)
        guess_check_leader(pass->guess, record->target);
    hash_set_add(&leaders->names, name_hash(record->target));
    return memory_charge_set(&leaders->charge, hash_set_bytes(&leaders->names), error);
}

static int run_pass(NamePartSearch *pass, RowFilter only, const Pruning *pruning, Error *error)
{
    const LeaderSearch *search = pass->search;
    search->grouping->only = only;
    Aggregation aggregation = {.series = search->series,
                               .grouping = search->grouping,
                               .step_ns = search->step_ns,
                               .ranked = true,
                               .top = search->top,
                               .pruning = pruning,
                               .sink = {.record = take_leader, .step_end = end_step, .context = pass}};
    int r = history_aggregate_both(search->history, &aggregation, pass->guess ? pass->guess->aggregator : NULL, error);
    search->grouping->only = (RowFilter){0};
    return r;
}

/* Returns RANKING_UNSURE if the part must be split. */
static int search_part(const LeaderSearch *search, HashPart part, Leaders *leaders, Error *error)
{
    SCOPED(part_search_done) NamePartSearch pass = {.search = search, .leaders = leaders, .part = part};
    Pruning pruning = {.batch = part.count == 1 ? SMALL_BATCH : LARGE_BATCH,
                       .pruned = remember_pruned,
                       .may_have_returned = may_have_returned,
                       .context = &pass};
    RowFilter only = {part.count == 1 ? NULL : is_in_part, &pass};
    pass.guess = part.count == 1 ? search->guess : NULL;
    int r = run_pass(&pass, only, part.count < MAX_HASH_PARTS ? &pruning : NULL, error);
    const Guess *guess = STEAL(pass.guess);
    log_debug("query: ranked part %u of %u, %s pruning; %zu names may have come back%s", part.index + 1, part.count,
              pass.has_pruned ? "with" : "without", pass.returners.count, r == RANKING_UNSURE ? "; splitting it" : "");
    if (r != 0)
        return r;
    if (guess && pass.returners.count == 0 && guess_was_right(guess)) {
        log_debug("query: the guess had every leader");
        leaders->answered = true;
        return aggregator_flush(guess->aggregator, error);
    }
    if (leaders->names.count + pass.returners.count > MAX_UNRANKED_RETURNERS && pass.returners.count > 0)
        return run_pass(&pass, row_filter_of_names(&pass.returners), NULL, error);
    hash_set_add_all(&leaders->names, &pass.returners);
    return 0;
}

static int search_or_split(const LeaderSearch *search, HashPart part, Leaders *leaders, Error *error)
{
    int r = search_part(search, part, leaders, error);
    if (r != RANKING_UNSURE)
        return r;
    assert(part.count * SPLIT_INTO <= MAX_HASH_PARTS && !leaders->answered);
    r = 0;
    for (uint32_t i = 0; r == 0 && i < SPLIT_INTO; i++)
        r = search_or_split(search, (HashPart){part.index + i * part.count, part.count * SPLIT_INTO}, leaders, error);
    return r;
}

int leaders_find(const LeaderSearch *search, Leaders *leaders, Error *error)
{
    assert(search->top > 0 && search->series->shown.count == 1);
    assert(!search->answer || search->step_ns == STEP_ALL);
    int r = search_or_split(search, HASH_PART_ALL, leaders, error);
    search->grouping->only = row_filter_of_names(&leaders->names);
    return r;
}

void leaders_done(Leaders *leaders)
{
    hash_set_done(&leaders->names);
    memory_charge_done(&leaders->charge);
}
