/* Trees that are kept as a map by path. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "lib/map.h"
#include "lib/memory.h"

/* Cuts a path that starts with a slash to its parent's, in place. False for the root, which has none. */
static inline bool path_go_up(char *path)
{
    char *slash = strrchr(path, '/');
    if (!slash || strcmp(path, "/") == 0)
        return false;
    slash[slash == path] = '\0';
    return true;
}

/* The value of the nearest path above this one, or NULL. The root, "/", is above nothing. */
static inline void *ancestor_find(const Map *by_path, const char *path)
{
    SCOPED(free) char *above = xstrdup(path);
    void *found = NULL;
    for (char *slash; !found && (slash = strrchr(above, '/'));) {
        *slash = '\0';
        found = map_get_named(by_path, above);
    }
    return found;
}
