#include "client/display/task_name.h"

#include <pwd.h>

#include "lib/text.h"

#define MAX_COMMAND_BYTES 15

/* A byte that is not UTF-8 arrives as \xNN. */
static size_t unescaped_length(const char *text)
{
    size_t length = 0;
    for (; *text; length++)
        text += text_after(text, "\\x") && strnlen(text, 4) == 4 ? 4 : 1;
    return length;
}

/* The colon after the longest known path. Failing that it is the first that leaves a name of a possible length, so that
 * a process cannot choose its cgroup by its name. */
static char *find_separator(char *text, const Map *cgroups)
{
    char *first = strrchr(text, ':');
    for (char *colon = first; colon && unescaped_length(colon + 1) <= MAX_COMMAND_BYTES;
         colon = memrchr(text, ':', colon - text)) {
        *colon = '\0';
        bool known = cgroups && map_get_named(cgroups, text);
        *colon = ':';
        if (known)
            return colon;
        first = colon;
    }
    return first;
}

/* Cuts it off the text. */
static int take_pid(char *text)
{
    char *colon = strrchr(text, ':');
    size_t digits = colon ? strspn(colon + 1, "0123456789") : 0;
    if (digits == 0 || digits > 9 || colon[1 + digits] != '\0')
        return 0;
    *colon = '\0';
    return (int)strtol(colon + 1, NULL, 10);
}

TaskNameParts task_name_split(const Record *record, const Map *cgroups)
{
    if (!scope_is_in_cgroup(record->scope))
        return (TaskNameParts){0};
    TaskNameParts name = {.cgroup = xstrdup(record->target)};
    if (record->scope == SCOPE_PROCESS)
        name.pid = take_pid(name.cgroup);
    char *separator = find_separator(name.cgroup, cgroups);
    name.command = xstrdup(separator ? separator + 1 : "");
    if (separator)
        *separator = '\0';

    /* A label ends as the target does. */
    size_t tail = strlen(record->target) - strlen(name.cgroup);
    const char *slash = strrchr(name.cgroup, '/');
    if (record->label && strlen(record->label) > tail)
        name.cgroup_caption = xstrndup(record->label, strlen(record->label) - tail);
    else
        name.cgroup_caption = xstrdup(slash && slash[1] ? slash + 1 : name.cgroup);
    return name;
}

void task_name_done(TaskNameParts *name)
{
    free(name->cgroup);
    free(name->cgroup_caption);
    free(name->command);
}

bool task_name_is_within(const TaskNameParts *name, const char *cgroup)
{
    const char *rest = text_after(name->cgroup, cgroup);
    return rest && (!*rest || *rest == '/' || text_equal(cgroup, "/"));
}

char *process_end_text(const json_t *process)
{
    int signal_number = json_get_integer(process, "signal");
    const json_t *status = json_object_get(process, "exit_status");
    if (json_get_bool(process, "oom_killed"))
        return xstrdup("OOM kill");
    if (signal_number > 0 && sigabbrev_np(signal_number))
        return xasprintf("SIG%s", sigabbrev_np(signal_number));
    if (signal_number > 0)
        return xasprintf("SIG%d", signal_number);
    if (json_is_integer(status))
        return xasprintf("exit %d", (int)json_integer_value(status));
    return json_get_integer(process, "ended_ns") ? xstrdup("ended") : NULL;
}

char *user_text(uid_t uid)
{
    char buffer[4096];
    struct passwd entry, *found = NULL;
    getpwuid_r(uid, &entry, buffer, sizeof(buffer), &found);
    return found ? xstrdup(found->pw_name) : xasprintf("%u", uid);
}
