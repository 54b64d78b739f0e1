/* A step's level is its wait over its length, which is the mean number of waiting threads. An episode is a run of steps
 * above a low level, in which short lulls are passed over. Where the cgroup waits all the time, incidents would join
 * into one run. So within a long run, each stretch that is well above that run's own quiet level is an episode too. */
#include "query/waits/episodes.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

#include "lib/array.h"
#include "lib/clock.h"
#include "lib/scoped.h"

#define MIN_LEVEL 0.02
/* In a long step a brief incident has a low level. */
#define MIN_SECONDS_IN_A_STEP 1.0
#define MAX_LULL_NS (5 * NS_PER_S / 2)

#define MIN_STEPS_FOR_SURGES 8
#define QUIET_QUANTILE 0.2
/* A surge is this many times the quiet level, and higher by at least this much. */
#define SURGE_RATIO 1.75
#define MIN_SURGE_RISE 0.1
/* A briefer one must be this many times the quiet level. */
#define MIN_SURGE_SECONDS 1.5
#define BRIEF_SURGE_RATIO 4

typedef struct {
    const WaitStep *steps;
    const float *waited;
    uint16_t *numbers;
    size_t episodes;
} EpisodeSearch;

typedef struct {
    size_t first, end;
    double seconds, waited;
} StepRun;

static bool reaches(const EpisodeSearch *search, size_t step, double level)
{
    double seconds = search->steps[step].seconds;
    return seconds > 0 && search->waited[step] >= level * seconds;
}

static bool is_active(const EpisodeSearch *search, size_t step, double level)
{
    return reaches(search, step, level) || (level == MIN_LEVEL && search->waited[step] >= MIN_SECONDS_IN_A_STEP);
}

/* The next run of steps that reach the level, from `from` and before `end`. It is empty if there is none. */
static StepRun next_run(const EpisodeSearch *search, size_t from, size_t end, double level)
{
    while (from < end && !is_active(search, from, level))
        from++;
    StepRun run = {.first = from, .end = MIN(from + 1, end)};
    for (size_t step = run.end; step < end; step++) {
        if (search->steps[step].seconds == 0)
            continue;
        if (search->steps[step].since_ns - search->steps[run.end - 1].until_ns > MAX_LULL_NS)
            break;
        if (is_active(search, step, level))
            run.end = step + 1;
    }
    for (size_t step = run.first; step < run.end; step++) {
        run.seconds += search->steps[step].seconds;
        run.waited += search->waited[step];
    }
    return run;
}

static void number_run(EpisodeSearch *search, StepRun run)
{
    search->episodes++;
    for (size_t step = run.first; step < run.end; step++)
        search->numbers[step] = search->episodes;
}

static int compare_levels(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return ORDER(a, b);
}

/* NaN if the run is too short to have one. */
static double quiet_level(const EpisodeSearch *search, StepRun run)
{
    SCOPED(free) double *levels = xcalloc(run.end - run.first, sizeof(*levels));
    size_t count = 0;
    for (size_t step = run.first; step < run.end; step++)
        if (search->steps[step].seconds > 0)
            levels[count++] = search->waited[step] / search->steps[step].seconds;
    if (count < MIN_STEPS_FOR_SURGES)
        return NAN;
    qsort(levels, count, sizeof(*levels), compare_levels);
    return levels[(size_t)ceil(QUIET_QUANTILE * (double)count)];
}

static void number_surges(EpisodeSearch *search, StepRun run)
{
    double quiet = quiet_level(search, run);
    if (isnan(quiet))
        return;
    double level = fmax(quiet * SURGE_RATIO, quiet + MIN_SURGE_RISE);
    for (size_t from = run.first; from < run.end;) {
        StepRun surge = next_run(search, from, run.end, level);
        bool stands_out =
            surge.seconds >= MIN_SURGE_SECONDS || surge.waited >= BRIEF_SURGE_RATIO * quiet * surge.seconds;
        if (stands_out && surge.waited - quiet * surge.seconds >= MIN_EPISODE_SECONDS)
            number_run(search, surge);
        from = surge.end;
    }
}

size_t episodes_find(const WaitStep *steps, const float *waited, size_t count, uint16_t *numbers)
{
    EpisodeSearch search = {.steps = steps, .waited = waited, .numbers = numbers};
    memset(numbers, 0, count * sizeof(*numbers));
    for (size_t from = 0; from < count;) {
        StepRun run = next_run(&search, from, count, MIN_LEVEL);
        if (run.waited >= MIN_EPISODE_SECONDS) {
            number_run(&search, run);
            number_surges(&search, run);
        }
        from = run.end;
    }
    return search.episodes;
}
