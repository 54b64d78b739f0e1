#include "host/cgroup_namespace.h"

#include "host/sysroot.h"
#include "lib/ancestor.h"
#include "lib/file.h"
#include "lib/text.h"

/* Moves past the leading "/.." names, and returns their number. */
static int skip_levels_up(const char **path)
{
    int levels = 0;
    for (; text_after(*path, "/../") || text_equal(*path, "/.."); *path += strlen("/.."))
        levels++;
    return levels;
}

int cgroup_namespace_levels_up(const char *path)
{
    int levels = skip_levels_up(&path);
    return !*path || text_equal(path, "/") ? levels : -1;
}

char *cgroup_namespace_parse(const char *text, bool unified)
{
    SCOPED(free) char *copy = xstrdup(text);
    for (char *rest = copy; rest;) {
        char *line = strsep(&rest, "\n");
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && *line == '/' && (unified ? *controllers == '\0' : strstr(controllers, "perf_event") != NULL))
            return xstrdup(line);
    }
    return NULL;
}

static bool lists_us(int top, const char *folder, const char *own_path)
{
    SCOPED(free) char *file = xasprintf(".%s%s/cgroup.procs", folder, own_path), *own_pid = xasprintf("%d", getpid());
    SCOPED(free) char *text = NULL;
    SCOPED(strings_done) Strings pids = {0};
    if (file_read(top, file, &text) == 0)
        strings_split(&pids, text, "\n");
    return strings_contain(&pids, own_pid);
}

/* The kernel tells only the namespace's depth, so each cgroup at that depth is asked whether pmud is in it. */
static char *search(int top, const char *folder, int depth, const char *own_path)
{
    if (depth == 0)
        return lists_us(top, folder, own_path) ? xstrdup(folder) : NULL;
    SCOPED(free) char *relative = xasprintf(".%s", folder);
    SCOPED(free) struct dirent **entries = NULL;
    int count = scandirat(top, relative, &entries, NULL, NULL);
    char *found = NULL;
    for (int i = 0; i < count; i++) {
        SCOPED(free) struct dirent *entry = entries[i];
        if (found || entry->d_type != DT_DIR || text_equal(entry->d_name, ".") || text_equal(entry->d_name, ".."))
            continue;
        SCOPED(free) char *child = xasprintf("%s/%s", folder, entry->d_name);
        found = search(top, child, depth - 1, own_path);
    }
    return found;
}

char *cgroup_namespace_find(int top, int depth, bool unified)
{
    if (depth == 0)
        return xstrdup("/");
    SCOPED(free) char *text = sysroot_read("/proc/self/cgroup");
    SCOPED(free) char *own_path = cgroup_namespace_parse(text, unified);
    return own_path ? search(top, "", depth, own_path) : NULL;
}

char *cgroup_namespace_resolve(const char *namespace_path, const char *path)
{
    SCOPED(free) char *ancestor = xstrdup(namespace_path);
    for (int levels = skip_levels_up(&path); levels > 0; levels--) {
        bool had_parent = path_go_up(ancestor);
        if (!had_parent)
            return NULL;
    }
    if (!*path || text_equal(path, "/"))
        return STEAL(ancestor);
    return xasprintf("%s%s", text_equal(ancestor, "/") ? "" : ancestor, path);
}
