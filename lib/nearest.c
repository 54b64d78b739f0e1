#include "lib/nearest.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

/* Bounds the quadratic cost; longer words are compared by their beginnings. */
#define MAX_COMPARED_BYTES 255

static size_t copy_lower(char *lower, const char *text)
{
    size_t length = 0;
    for (; length < MAX_COMPARED_BYTES && text[length]; length++)
        lower[length] = tolower((unsigned char)text[length]);
    return length;
}

/* Any distance from `limit` up may come out as `limit`, which saves most of the work among thousands of choices. */
static size_t distance_below(const char *first, const char *second, size_t limit)
{
    char a[MAX_COMPARED_BYTES], b[MAX_COMPARED_BYTES];
    size_t a_length = copy_lower(a, first), b_length = copy_lower(b, second);
    if (MAX(a_length, b_length) - MIN(a_length, b_length) >= limit)
        return limit;
    unsigned char rows[3][MAX_COMPARED_BYTES + 1] = {0};
    for (size_t j = 0; j <= b_length; j++)
        rows[0][j] = j;
    for (size_t i = 1; i <= a_length; i++) {
        unsigned char *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        size_t least = row[0] = i;
        for (size_t j = 1; j <= b_length; j++) {
            int substitution = above[j - 1] + (a[i - 1] != b[j - 1]);
            row[j] = MIN(MIN(above[j], row[j - 1]) + 1, substitution);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = MIN(row[j], two_above[j - 2] + 1);
            least = MIN(least, row[j]);
        }
        if (least >= limit)
            return limit;
    }
    return rows[a_length % 3][b_length];
}

size_t edit_distance(const char *a, const char *b)
{
    return distance_below(a, b, SIZE_MAX);
}

void nearest_offer(Nearest *nearest, const char *choice)
{
    /* A prefix of a choice is a likelier mistake than its edit distance suggests. */
    size_t length = strnlen(nearest->typed, MAX_COMPARED_BYTES);
    bool shortened = length >= 3 && strncasecmp(nearest->typed, choice, length) == 0;
    size_t distance =
        distance_below(nearest->typed, choice, shortened || !nearest->choice[0] ? SIZE_MAX : nearest->distance);
    if (shortened)
        distance = MIN(distance, 1 + distance / 8);
    if (nearest->choice[0] && distance >= nearest->distance)
        return;
    nearest->distance = distance;
    snprintf(nearest->choice, sizeof(nearest->choice), "%s", choice);
}

int nearest_error(const Nearest *nearest, const char *kind, Error *error)
{
    if (!nearest->choice[0])
        return error_set(error, ERROR_UNKNOWN_NAME, "unknown %s '%.400s'", kind, nearest->typed);
    return error_set(error, ERROR_UNKNOWN_NAME, "unknown %s '%.400s'; did you mean '%s'?", kind, nearest->typed,
                     nearest->choice);
}

int nearest_choose(const char *typed, const char *const *choices, const char *kind, Error *error)
{
    for (int i = 0; choices[i]; i++)
        if (strcmp(typed, choices[i]) == 0)
            return i;
    Nearest nearest = {.typed = typed};
    for (int i = 0; choices[i]; i++)
        nearest_offer(&nearest, choices[i]);
    return nearest_error(&nearest, kind, error);
}
