#include "model/target.h"

#include "lib/text.h"

Target *target_new(TargetKind kind, const char *name)
{
    Target *target = xcalloc(1, sizeof(*target));
    target->references = 1;
    target->kind = kind;
    target->name = text_utf8(name);
    return target;
}

Target *target_copy(const Target *target)
{
    Target *copy = target_new(target->kind, target->name);
    copy->id = target->id;
    copy->label = xstrdup(target->label);
    copy->details = xstrdup(target->details);
    ARRAY_FOREACH (alias, target->aliases)
        strings_add(&copy->aliases, *alias);
    copy->key = target->key;
    copy->parent = target->parent;
    copy->place = target->place;
    copy->intermittent = target->intermittent;
    copy->columns = target->columns;
    return copy;
}

Target *target_ref(Target *target)
{
    target->references++;
    return target;
}

void target_unref(Target *target)
{
    if (!target || --target->references > 0)
        return;
    free(target->name);
    free(target->label);
    free(target->details);
    strings_done(&target->aliases);
    free(target);
}

/* The length of the command's name if that holds a colon, and otherwise 0. */
static size_t stated_command_length(const Target *target)
{
    if (!target->details || !strstr(target->details, "\"command\":"))
        return 0;
    SCOPED(json_decref) json_t *details = json_loads(target->details, 0, NULL);
    return json_string_length(json_object_get(details, "command"));
}

TaskName task_name_of(const Target *target)
{
    TaskName name = {.cgroup = xstrdup(target->name), .command = ""};
    char *colon = strrchr(name.cgroup, ':');
    if (colon && target->kind == TARGET_PROCESS && !text_equal(colon + 1, OTHER_TASKS)) {
        name.pid = (pid_t)strtol(colon + 1, NULL, 10);
        *colon = '\0';
        colon = strrchr(name.cgroup, ':');
    }
    size_t whole = strlen(name.cgroup), stated = stated_command_length(target);
    if (stated > 0 && stated < whole)
        colon = name.cgroup + whole - stated - 1;
    if (colon) {
        *colon = '\0';
        name.command = colon + 1;
    }
    return name;
}

Roster *roster_new(Target *const *targets, size_t count)
{
    Roster *roster = xcalloc(1, sizeof(*roster) + count * sizeof(Target *));
    roster->references = 1;
    roster->count = count;
    for (size_t i = 0; i < count; i++)
        roster->targets[i] = target_ref(targets[i]);
    return roster;
}

Roster *roster_ref(Roster *roster)
{
    roster->references++;
    return roster;
}

void roster_unref(Roster *roster)
{
    if (!roster || --roster->references > 0)
        return;
    for (size_t i = 0; i < roster->count; i++)
        target_unref(roster->targets[i]);
    free(roster);
}
