/* How blame's sentences name cgroups and times. The caller frees each text. */
#pragma once

#include <stdint.h>

#include "lib/json.h"

/* The cgroups of one answer. All zero is empty. */
typedef struct {
    json_t *paths; /* By label: its cgroup's path, or null if several have that label. */
} CgroupNaming;

/* `label` may be NULL, here and below. */
void cgroup_naming_add(CgroupNaming *naming, const char *path, const char *label);
/* Its label, unless it has none or another cgroup has the same. */
char *cgroup_naming_name(const CgroupNaming *naming, const char *path, const char *label);
/* `naming` may be NULL. */
CgroupNaming cgroup_naming_copy(const CgroupNaming *naming);
void cgroup_naming_done(CgroupNaming *naming);
DEFINE_SCOPED_VALUE(CgroupNaming, cgroup_naming_done)

/* Such as "6.8 s". */
char *seconds_text(double seconds);
/* The local time of day, with the date if that is not today's. */
char *time_text(int64_t time_ns);
/* "between 03:10:20 and 03:10:40" */
char *times_text(int64_t since_ns, int64_t until_ns);
