/* What a --cgroup argument means. */
#pragma once

#include "lib/nearest.h"
#include "lib/strings.h"

#define HEX_DIGITS "0123456789abcdef"
#define CONTAINER_ID_LENGTH 64

static inline bool is_container_id(const char *name)
{
    return strlen(name) == CONTAINER_ID_LENGTH && strspn(name, HEX_DIGITS) == CONTAINER_ID_LENGTH;
}

/* Whether a --cgroup argument means this cgroup: by path from the root, full path, glob, unit, label, alias or
 * container id prefix. */
bool cgroup_matches(const char *pattern, const char *path, const char *label, const Strings *aliases);
bool cgroup_pattern_is_glob(const char *pattern);
/* As nearest_offer(), but no choice is nearer than a label that has what was typed after its holder. */
void cgroup_offer_label(Nearest *nearest, const char *label);
