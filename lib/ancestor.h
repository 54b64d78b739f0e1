/* Walking up a path, and trees that are kept as a map by path. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "lib/map.h"
#include "lib/memory.h"

static inline bool path_is_root(const char *path)
{
    return strcmp(path, "/") == 0;
}

/* Cuts a path that starts with a slash to its parent's, in place. False for the root, which has none. */
static inline bool path_go_up(char *path)
{
    char *slash = strrchr(path, '/');
    if (!slash || path_is_root(path))
        return false;
    slash[slash == path] = '\0';
    return true;
}

/* The value of the nearest path above this one, or NULL. It does not look at the root, "/". */
static inline void *ancestor_find(const Map *by_path, const char *path)
{
    SCOPED(free) char *above = xstrdup(path);
    while (path_go_up(above) && !path_is_root(above)) {
        void *found = map_get_named(by_path, above);
        if (found)
            return found;
    }
    return NULL;
}
