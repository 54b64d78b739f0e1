#include "client/blame/names.h"

#include <math.h>

#include "client/display/quantity.h"
#include "client/display/terminal.h"
#include "lib/ancestor.h"
#include "lib/text.h"
#include "lib/timestamp.h"

#define DATE_BYTES (sizeof("2026-03-01 ") - 1)

void cgroup_naming_add(CgroupNaming *naming, const char *path, const char *label)
{
    if (!label)
        return;
    if (!naming->paths)
        naming->paths = json_object();
    const json_t *known = json_object_get(naming->paths, label);
    bool is_only = !known || text_equal(json_string_value(known), path);
    json_object_set_new(naming->paths, label, json_text(is_only ? path : NULL));
}

char *cgroup_naming_name(const CgroupNaming *naming, const char *path, const char *label)
{
    if (path_is_root(path))
        return xstrdup("the root cgroup");
    return xstrdup(label && !json_is_null(json_object_get(naming->paths, label)) ? label : path);
}

CgroupNaming cgroup_naming_copy(const CgroupNaming *naming)
{
    return (CgroupNaming){naming ? json_copy(naming->paths) : NULL};
}

void cgroup_naming_done(CgroupNaming *naming)
{
    json_decref(naming->paths);
}

char *seconds_text(double seconds)
{
    if (seconds < 0.00995)
        return xasprintf("%#.2g ms", 1e3 * seconds);
    if (seconds < 0.9995)
        return xasprintf("%.0f ms", 1e3 * seconds);
    if (seconds < 120)
        return xasprintf("%.1f s", seconds);
    if (terminal_has_reader())
        return xstrdup(quantity_format_ns(llround(fmin(seconds, 1e9) * NS_PER_S)).text);
    return seconds < 7200 ? xasprintf("%.1f min", seconds / 60) : xasprintf("%.1f h", seconds / 3600);
}

/* It leaves the date out if it is that of `other_ns`. */
static char *time_beside(int64_t time_ns, int64_t other_ns)
{
    TimestampText local = timestamp_format_local(MIN(time_ns, INT64_MAX / 2) + NS_PER_S / 2);
    bool same_day = strncmp(local.text, timestamp_format_local(other_ns).text, DATE_BYTES) == 0;
    return xstrdup(same_day ? strchr(local.text, ' ') + 1 : local.text);
}

char *time_text(int64_t time_ns)
{
    return time_beside(time_ns, clock_ns(CLOCK_REALTIME));
}

char *times_text(int64_t since_ns, int64_t until_ns)
{
    SCOPED(free) char *since = time_text(since_ns);
    SCOPED(free) char *until = time_beside(until_ns, MIN(since_ns, INT64_MAX / 2) + NS_PER_S / 2);
    return xasprintf("between %s and %s", since, until);
}
