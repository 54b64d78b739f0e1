/* In format 1, a container or pod has its runtime's name, or else its id. A unit has its own name, after that of the
 * nearest container or unit above it, if there is one. Nothing else has a label, apart from containerd's tasks. */
#include "model/relabel.h"

#include "lib/text.h"
#include "model/cgroup_names.h"

typedef struct {
    const char *label;  /* The old one, or NULL. */
    const char *holder; /* What that has before the cgroup's own name, or NULL. */
    bool keeps_label;
} OldLabel;

static RuntimeNames resolve_from_label(void *context, const RuntimeQuestion *question)
{
    OldLabel *old = context;
    const CgroupPart *part = question->part;
    RuntimeNames names = {0};
    if (question->levels_up == 0)
        old->keeps_label = old->label && !text_equal(old->label, part->name) && !text_equal(old->label, part->text);
    else if (part->kind == PART_CONTAINER && old->holder && !text_equal(old->holder, part->name))
        strings_add(&names.names, old->holder);
    return names;
}

/* False if the old label stands. */
static bool find_names(const char *path, const char *label, CgroupNames *ret)
{
    const char *own = strrchr(path, '/'), *slash = label ? strrchr(label, '/') : NULL;
    if (!own)
        return false;
    SCOPED(free) char *holder = slash ? xstrndup(label, slash - label) : NULL;
    SCOPED(free) char *as_part = holder ? xasprintf("/%s/", holder) : NULL;
    bool held_by_unit = holder && unit_name_is_valid(holder) && strstr(path, as_part);
    OldLabel old = {.label = label, .holder = held_by_unit ? NULL : holder};
    *ret = cgroup_names_compose(path, resolve_from_label, &old);

    SCOPED(free) char *own_name = text_printable(own + 1);
    const char *last = slash ? slash + 1 : label;
    bool was_from_path = !label || text_equal(last, own_name) || text_equal(last, text_after(own_name, "_"));
    return ret->label && !old.keeps_label && (was_from_path || ret->pending);
}

void cgroup_target_relabel(Target *target)
{
    SCOPED(cgroup_names_done) CgroupNames names = {0};
    bool changes = find_names(target->name, target->label, &names);
    if (!changes)
        return;
    names.label = EXCHANGE(target->label, names.label);
    names.aliases = EXCHANGE(target->aliases, names.aliases);
}
