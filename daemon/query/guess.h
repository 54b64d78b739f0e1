/* Saves the second pass of --top, if the rows that lead at the end of a long range also lead over all of it.
 *
 * Most of a pass over rollups goes into opening their blocks, however few series it reads. So a short trial ranks the
 * end of the range, and takes its top rows, with some to spare, as a guess. While the first pass ranks every row by one
 * series, it also sums all series of the guessed rows. If every leader was guessed, those sums are the answer.
 * Otherwise they are dropped, and the second pass runs. The guess affects only the time that a query takes. */
#pragma once

#include "query/history.h"

/* All zero is no guess. It must not move. */
typedef struct {
    HashSet names;
    Grouping grouping;      /* The query's, narrowed to `names`. It borrows all that it points to. */
    Aggregator *aggregator; /* For the first pass to feed. NULL if a guess is not worth making. */
    size_t top;
    size_t leaders, hits; /* How many rows lead, and how many of those were guessed. */
} Guess;

/* `answer` is the second pass, of STEP_ALL. `ranking` has just the series that ranks, and `span` is the part of the
 * range in which the session ran. */
int guess_make(Guess *guess, const History *history, const Aggregation *answer, const SeriesSet *ranking,
               TimeRange span, Error *error);
void guess_done(Guess *guess);
DEFINE_SCOPED_VALUE(Guess, guess_done)

/* Call it with each top row of the first pass. */
void guess_check_leader(Guess *guess, const char *name);
/* Whether flushing the aggregator gives what the second pass would. */
bool guess_was_right(const Guess *guess);
