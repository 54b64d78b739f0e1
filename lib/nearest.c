#include "lib/nearest.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

/* Bounds the quadratic cost; longer words are compared by their beginnings. */
#define MAX_COMPARED_BYTES 255
#define MAX_TYPOS 3
#define LETTERS_PER_TYPO 3
#define MIN_PREFIX_LETTERS 3
#define MIN_PART_LETTERS 4
#define NOT_NEAR 1000
#define PUNCTUATION "/.-_: "
/* Of a list that is cut anyway, so many bytes are enough to show what the choices look like. */
#define MAX_EXAMPLES_BYTES 120

static size_t copy_lower(char *lower, const char *text)
{
    size_t length = 0;
    for (; length < MAX_COMPARED_BYTES && text[length]; length++)
        lower[length] = tolower((unsigned char)text[length]);
    return length;
}

/* Insertions, deletions, substitutions and swaps between two words, ignoring case. Any distance from `limit` up may
 * come out as `limit`, which saves most of the work among thousands of choices. */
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

/* The length of the longer name, without the words at either end that both have. web.service and db.service differ in
 * two letters of three, not of eleven. */
static size_t differing_length(const char *a, const char *b)
{
    size_t a_length = strlen(a), b_length = strlen(b), shorter = MIN(a_length, b_length), head = 0, tail = 0;
    for (size_t i = 0; i < shorter && a[i] == b[i]; i++)
        if (strchr(PUNCTUATION, a[i]))
            head = i + 1;
    for (size_t i = 1; head + i <= shorter && a[a_length - i] == b[b_length - i]; i++)
        if (strchr(PUNCTUATION, a[a_length - i]))
            tail = i;
    return MAX(a_length, b_length) - head - tail;
}

/* Lower is nearer. Typos come first, then a beginning of the choice, then any other part of it. */
static size_t rate_choice(const char *typed, const char *choice)
{
    size_t length = strlen(typed), letters = length - strspn(typed, PUNCTUATION);
    size_t typos = distance_below(typed, choice, MAX_TYPOS + 1);
    if (typos == 0 || (typos == 1 && letters > 1))
        return typos;
    bool is_prefix = letters >= MIN_PREFIX_LETTERS && strncasecmp(typed, choice, length) == 0;
    if (is_prefix)
        return 2 + (strlen(choice) - length) / 4;
    if (typos > 1 && typos <= MAX_TYPOS && typos * LETTERS_PER_TYPO <= differing_length(typed, choice))
        return typos;
    if (letters >= MIN_PART_LETTERS && strcasestr(choice, typed + length - letters))
        return MIN(NOT_NEAR / 2 + strlen(choice), NOT_NEAR - 1);
    return NOT_NEAR;
}

static bool is_listed(const char *list, const char *choice)
{
    size_t length = strlen(choice);
    for (const char *found = strstr(list, choice); found; found = strstr(found + 1, choice))
        if ((found == list || found[-1] == ' ') && (found[length] == ',' || found[length] == '\0'))
            return true;
    return false;
}

static void list_choice(Nearest *nearest, const char *choice)
{
    if (nearest->has_more || !*choice || is_listed(nearest->listed, choice))
        return;
    size_t used = strlen(nearest->listed);
    nearest->has_more = used + strlen(", ") + strlen(choice) >= sizeof(nearest->listed);
    if (!nearest->has_more)
        snprintf(nearest->listed + used, sizeof(nearest->listed) - used, "%s%s", used > 0 ? ", " : "", choice);
}

void nearest_offer(Nearest *nearest, const char *choice)
{
    list_choice(nearest, choice);
    size_t distance = rate_choice(nearest->typed, choice);
    if (distance >= (nearest->choice[0] ? nearest->distance : NOT_NEAR))
        return;
    nearest->distance = distance;
    snprintf(nearest->choice, sizeof(nearest->choice), "%s", choice);
}

Advice nearest_advice(const Nearest *nearest)
{
    Advice advice = {""};
    const char *list = nearest->listed;
    const char *cut = strstr(list + strnlen(list, MAX_EXAMPLES_BYTES), ", ") ?: list + strlen(list);
    if (nearest->choice[0])
        snprintf(advice.text, sizeof(advice.text), "; did you mean '%s'?", nearest->choice);
    else if (nearest->has_more && nearest->lister)
        snprintf(advice.text, sizeof(advice.text), "; '%s' lists the choices", nearest->lister);
    else if (*list && nearest->has_more)
        snprintf(advice.text, sizeof(advice.text), "; the choices include %.*s", (int)(cut - list), list);
    else if (*list)
        snprintf(advice.text, sizeof(advice.text), "; choose from %s", list);
    return advice;
}

int nearest_error(const Nearest *nearest, const char *kind, Error *error)
{
    return error_set(error, ERROR_UNKNOWN_NAME, "unknown %s '%.400s'%s", kind, nearest->typed,
                     nearest_advice(nearest).text);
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
