#include "query/members.h"

#include <assert.h>

#include "lib/ancestor.h"
#include "lib/text.h"

static void set_counted(const Members *members, Member *member, bool counted)
{
    if (member->counted == counted)
        return;
    member->counted = counted;
    if (counted)
        members->listener.join(members->listener.context, member);
    else
        members->listener.leave(members->listener.context, member);
}

static bool is_wanted(const Members *members, const Target *target)
{
    if (members->overlapping)
        return grouping_wants_overlapping(members->grouping, target);
    /* A box shares its row with a CPU. One with nothing to give must not make that row by itself. */
    if (target->kind == TARGET_BOX && !columns_overlap(&target->columns, &members->columns))
        return false;
    return grouping_wants(members->grouping, target);
}

/* Whether a member may keep its place in its row. Otherwise it leaves and joins again. */
static bool counts_alike(const Target *a, const Target *b)
{
    return a->intermittent == b->intermittent && memcmp(&a->columns, &b->columns, sizeof(ColumnSet)) == 0;
}

/* Its id is new, or its Target has changed. */
static void take_target(const Members *members, Member *member, const Target *target)
{
    if (member->counted && !counts_alike(member->target, target))
        set_counted(members, member, false);
    member->id = target->id;
    member->target = target;
    /* One that was selected by its label stays selected when that changes. */
    member->wanted = member->wanted || is_wanted(members, target);
    if (member->counted)
        members->listener.update(members->listener.context, member);
}

/* Returns the members of the new roster, and lets the others leave. Both lists are in the order of ids. */
static Member *carry_over(const Members *members, const Roster *roster)
{
    Member *carried = xcalloc(roster->count + 1, sizeof(Member));
    size_t old = 0;
    for (size_t i = 0; i < roster->count; i++) {
        const Target *target = roster->targets[i];
        for (; old < members->count && members->items[old].id < target->id; old++)
            set_counted(members, &members->items[old], false);
        if (old < members->count && members->items[old].id == target->id) {
            carried[i] = members->items[old];
            old++;
        }
        if (carried[i].target != target)
            take_target(members, &carried[i], target);
    }
    for (; old < members->count; old++)
        set_counted(members, &members->items[old], false);
    return carried;
}

static bool lies_within(const Map *by_path, const Target *target)
{
    if (by_path->count == 0 || !kind_nests(target->kind) || path_is_root(target->name))
        return false;
    return map_get_named(by_path, "/") || ancestor_find(by_path, target->name);
}

/* A cgroup includes its descendants, so a total counts only the outermost of those that are wanted. */
static void choose_counted(const Members *members)
{
    Member *end = members->items + members->count;
    SCOPED(map_done) Map by_path = {0};
    if (grouping_is_total(members->grouping))
        for (Member *member = members->items; member < end; member++)
            if (member->wanted && kind_nests(member->target->kind))
                map_put_named(&by_path, member->target->name, member);

    for (Member *member = members->items; member < end; member++)
        set_counted(members, member, member->wanted && !lies_within(&by_path, member->target));
}

int members_use_roster(Members *members, Roster *roster, Error *error)
{
    assert(roster != members->roster);
    Member *carried = carry_over(members, roster);
    free(members->items);
    roster_unref(members->roster);
    members->items = carried;
    members->count = roster->count;
    members->roster = roster_ref(roster);

    size_t joining = 0;
    for (size_t i = 0; i < members->count; i++)
        joining += carried[i].wanted && !carried[i].counted;
    int r = members->listener.reserve(members->listener.context, joining, error);
    if (r == 0)
        choose_counted(members);
    return r;
}

void members_clear(Members *members)
{
    for (size_t i = 0; i < members->count; i++)
        set_counted(members, &members->items[i], false);
    members->count = 0;
    free(STEAL(members->items));
    roster_unref(STEAL(members->roster));
}

Member *members_seek(const Members *members, Member *from, uint32_t id)
{
    Member *end = members->items + members->count;
    assert(from < end);
    if (from + 1 < end && from[1].id == id)
        return from + 1;
    /* Ids rise by at least one, which bounds the search. Where they have no gaps, that bound is the answer. */
    if (id >= from->id && id - from->id < (size_t)(end - from)) {
        end = from + (id - from->id);
        if (end->id == id)
            return end;
    }
    while (from < end) {
        Member *middle = from + (end - from) / 2;
        if (middle->id < id)
            from = middle + 1;
        else
            end = middle;
    }
    return from;
}
