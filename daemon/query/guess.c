#include "query/guess.h"

#include "lib/clock.h"
#include "lib/name_hash.h"

/* The trial reads this share of the range. */
#define TRIAL_DIVISOR 32
#define MAX_TRIAL_NS (6 * 60 * NS_PER_MINUTE)
/* With a larger --top, a wrong guess would cost too much. */
#define MAX_TOP 50
#define SPARE_ROWS 4
/* Where more rows than about this come and go in the trial, the first pass will seldom be exact. */
#define MAX_DEPARTED 1024

static int take_name(void *context, const Record *record, const RollupDetail *rollup, Error *error)
{
    (void)rollup, (void)error;
    hash_set_add(context, name_hash(record->target));
    return 0;
}

static int give_up(void *context, const uint64_t *hashes, size_t count, Error *error)
{
    (void)context, (void)hashes, (void)count, (void)error;
    return RANKING_UNSURE;
}

/* It is of whole minutes, so that rollups will do. It is empty if the span is short. */
static TimeRange trial_range(TimeRange span)
{
    if (span.since_ns >= span.until_ns)
        return TIME_RANGE_NONE;
    int64_t length_ns = MIN(span.until_ns / TRIAL_DIVISOR - span.since_ns / TRIAL_DIVISOR, MAX_TRIAL_NS);
    int64_t until_ns = span.until_ns / NS_PER_MINUTE * NS_PER_MINUTE;
    return (TimeRange){until_ns - length_ns / NS_PER_MINUTE * NS_PER_MINUTE, until_ns};
}

int guess_make(Guess *guess, const History *history, const Aggregation *answer, const SeriesSet *ranking,
               TimeRange span, Error *error)
{
    History trial = *history; /* The query's notes must not come from it. */
    trial.range = trial_range(span);
    if (trial.range.since_ns >= trial.range.until_ns || answer->top > MAX_TOP ||
        grouping_needs_intervals(answer->grouping))
        return 0;
    Pruning pruning = {.batch = MAX_DEPARTED, .pruned = give_up};
    Aggregation pass = {.series = ranking,
                        .grouping = answer->grouping,
                        .step_ns = STEP_ALL,
                        .ranked = true,
                        .top = 2 * answer->top + SPARE_ROWS,
                        .pruning = &pruning,
                        .sink = {.record = take_name, .context = &guess->names}};
    int r = history_aggregate(&trial, &pass, error);
    if (r != 0 || guess->names.count == 0)
        return MIN(r, 0);

    guess->top = answer->top;
    guess->grouping = *answer->grouping;
    guess->grouping.only = row_filter_of_names(&guess->names);
    pass = *answer;
    pass.grouping = &guess->grouping;
    guess->aggregator = aggregator_new(&pass);
    return 0;
}

void guess_done(Guess *guess)
{
    aggregator_free(guess->aggregator);
    hash_set_done(&guess->names);
}

void guess_check_leader(Guess *guess, const char *name)
{
    guess->leaders++;
    guess->hits += hash_set_has(&guess->names, name_hash(name));
}

bool guess_was_right(const Guess *guess)
{
    /* With too few leaders, a guessed row that is not one of them would fill the answer up. */
    return guess->aggregator && guess->hits == guess->leaders && guess->hits >= MIN(guess->top, guess->names.count);
}
