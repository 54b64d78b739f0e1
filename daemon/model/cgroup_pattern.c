#include "model/cgroup_pattern.h"

#include <fnmatch.h>
#include <stdio.h>

#include "lib/text.h"

#define MIN_ID_PREFIX_CHARS 4

bool cgroup_pattern_is_glob(const char *pattern)
{
    return strpbrk(pattern, "*?[") != NULL;
}

/* A backslash is an ordinary character, since units have them in their names. */
static bool text_matches(const char *pattern, const char *text)
{
    return text_equal(pattern, text) ||
           (cgroup_pattern_is_glob(pattern) && fnmatch(pattern, text, FNM_PATHNAME | FNM_NOESCAPE) == 0);
}

/* With one slash before each name, and none after the last. */
static char *tidy_path(const char *path)
{
    char *tidy = xcalloc(strlen(path) + 2, 1), *end = tidy;
    while (*(path += strspn(path, "/"))) {
        size_t length = strcspn(path, "/");
        if (length > 1 || *path != '.') {
            *end++ = '/';
            end = mempcpy(end, path, length);
        }
        path += length;
    }
    *tidy = '/';
    return tidy;
}

static bool path_matches(const char *pattern, const char *path)
{
    static const char *const mounts[] = {"/sys/fs/cgroup/unified", "/sys/fs/cgroup/perf_event", "/sys/fs/cgroup", ""};
    SCOPED(free) char *tidy = tidy_path(pattern);
    for (size_t i = 0; i < LENGTH_OF(mounts); i++) {
        const char *rest = text_after(tidy, mounts[i]);
        if (!rest || (*rest && *rest != '/'))
            continue;
        /* The root has no name for a glob to match. */
        if (text_equal(path, "/") ? !*rest || text_equal(rest, "/") : text_matches(rest, path))
            return true;
    }
    return false;
}

static bool name_matches(const char *pattern, const char *name)
{
    const char *rest = text_after(name, pattern);
    if (rest && text_equal(rest, ".service"))
        return true;
    if (is_container_id(name))
        return rest && strlen(pattern) >= MIN_ID_PREFIX_CHARS;
    return text_matches(pattern, name);
}

bool cgroup_matches(const char *pattern, const char *path, const char *label, const Strings *aliases)
{
    if (!*pattern)
        return false;
    if (path_matches(pattern, path) || (label && name_matches(pattern, label)))
        return true;
    for (size_t i = 0; aliases && i < aliases->count; i++)
        if (name_matches(pattern, aliases->items[i]))
            return true;
    return false;
}

void cgroup_offer_label(Nearest *nearest, const char *label)
{
    const char *slash = strrchr(label, '/');
    if (!slash || !name_matches(nearest->typed, slash + 1)) {
        nearest_offer(nearest, label);
        return;
    }
    nearest->distance = 0;
    snprintf(nearest->choice, sizeof(nearest->choice), "%s", label);
}
