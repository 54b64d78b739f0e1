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
