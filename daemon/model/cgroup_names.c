/* A name is composed by walking the path from the root. While only the slices of one systemd have been passed, the walk
 * is in the host's own tree, and a unit has its bare name. Anything else on the way is a holder: a unit, a plain
 * cgroup, or a guest, which is a container, machine, task or job of a known runtime. What lies below a holder is named
 * HOLDER/NAME. Slices are left out of that, since a unit's name is unique within its systemd. */
#include "model/cgroup_names.h"

#include "lib/buffer.h"
#include "lib/text.h"

/* Deeper ones are taken for plain cgroups. This bounds what a path costs that a user has made. */
#define MAX_NESTED_GUESTS 8

typedef struct {
    RuntimeResolver *resolve;
    void *context;
    uid_t user;

    RuntimeNames holder; /* The nearest guest or pod, or else the outermost holder. Empty in the host's own tree. */
    Buffer below;        /* The holders below that, each after a slash. */
    char *guest;         /* The label of the nearest guest, or NULL. */
    char *owner;         /* That of the guest, or else of the outermost unit. NULL while only the host makes cgroups. */
    size_t guests;
    bool in_unit; /* There is a unit below the nearest guest. */
} NameWalk;

static void walk_done(NameWalk *walk)
{
    runtime_names_done(&walk->holder);
    buffer_done(&walk->below);
    free(walk->guest);
    free(walk->owner);
}
DEFINE_SCOPED_VALUE(NameWalk, walk_done)

static void add_all(Strings *to, const Strings *from)
{
    ARRAY_FOREACH (text, *from)
        strings_take_unique(to, xstrdup(*text));
}

static bool same_strings(const Strings *a, const Strings *b)
{
    for (size_t i = 0; a->count == b->count && i < a->count; i++)
        if (!text_equal(a->items[i], b->items[i]))
            return false;
    return a->count == b->count;
}

bool name_passes_for_another(const char *name)
{
    return unit_name_is_valid(name) || strchr(name, '/');
}

/* HOLDER/NAME, with one of the holder's names. */
static char *name_below(const NameWalk *walk, const char *holder, const char *name)
{
    SCOPED(free) char *text = xasprintf("%s%.*s/%s", holder, (int)walk->below.count, walk->below.items ?: "", name);
    return text_printable(text);
}

static RuntimeNames names_below(const NameWalk *walk, const char *name)
{
    RuntimeNames names = {0};
    if (walk->holder.names.count == 0)
        strings_take_unique(&names.names, text_printable(name));
    ARRAY_FOREACH (holder, walk->holder.names)
        strings_take_unique(&names.names, name_below(walk, *holder, name));
    ARRAY_FOREACH (holder, walk->holder.former)
        strings_take_unique(&names.former, name_below(walk, *holder, name));
    return names;
}

static void enter_holder(NameWalk *walk, const char *name)
{
    if (walk->holder.names.count == 0) {
        strings_take_unique(&walk->holder.names, text_printable(name));
        return;
    }
    buffer_add_char(&walk->below, '/');
    buffer_add(&walk->below, name);
}

static void set_owner_if_none(NameWalk *walk)
{
    if (walk->owner || walk->holder.names.count == 0)
        return;
    const char *below = walk->below.items ?: "";
    SCOPED(free) char *text = xasprintf("%s%.*s", walk->holder.names.items[0], (int)walk->below.count, below);
    walk->owner = text_printable(text);
}

static void replace_holder(NameWalk *walk, const RuntimeNames *names)
{
    runtime_names_done(&walk->holder);
    walk->holder = runtime_names_copy(names);
    walk->below.count = 0;
}

static void enter_guest(NameWalk *walk, const RuntimeNames *names)
{
    replace_holder(walk, names);
    free(EXCHANGE(walk->guest, xstrdup(names->names.items[0])));
    free(EXCHANGE(walk->owner, xstrdup(walk->guest)));
    walk->guests++;
    walk->in_unit = false;
}

/* The child in which crun, nspawn, libvirt or Proxmox keeps all of a guest. */
static bool is_payload(const NameWalk *walk, const char *name)
{
    return walk->guest && walk->below.count == 0 &&
           (text_equal(name, "container") || text_equal(name, "payload") || text_equal(name, "libvirt") ||
            text_equal(name, "ns"));
}

/* For a part that no runtime has named. */
static void pass_unnamed(NameWalk *walk, const CgroupPart *part)
{
    if (unit_name_is_slice(part->text)) {
        set_owner_if_none(walk);
    } else if (unit_name_is_valid(part->text)) {
        enter_holder(walk, part->text);
        if (!unit_is_runtime(part->text))
            set_owner_if_none(walk);
        walk->in_unit = true;
        const char *uid = text_after(part->text, "user@");
        if (uid && walk->user == 0)
            walk->user = strtoul(uid, NULL, 10);
    } else if (!is_payload(walk, part->text)) {
        enter_holder(walk, part->text);
    }
}

/* A unit, or one of the cgroups into which a guest is divided. Any other has no name. */
static RuntimeNames name_unnamed(const NameWalk *walk, const CgroupPart *part)
{
    if (!unit_name_is_valid(part->text) && (!walk->guest || walk->in_unit))
        return (RuntimeNames){0};
    RuntimeNames names = names_below(walk, part->text);
    SCOPED(free) char *plain = unit_name_unescape(names.names.items[0]);
    strings_take_unique(&names.names, text_printable(plain));
    return names;
}

void runtime_names_add_nomad(RuntimeNames *names, const char *task, const char *allocation)
{
    strings_add_unique(&names->names, "%s-%.*s", task, SHORT_ALLOCATION_LENGTH, allocation);
    strings_add_unique(&names->names, "%s-%s", task, allocation);
    if (!name_passes_for_another(task))
        strings_add_unique(&names->shared, "%s", task);
    strings_add_unique(&names->shared, "%.*s", SHORT_ALLOCATION_LENGTH, allocation);
    strings_add_unique(&names->shared, "%s", allocation);
}

static RuntimeNames names_in_path(const CgroupPart *part)
{
    RuntimeNames names = {0};
    SCOPED(free) char *name = text_printable(part->name);
    if (part->kind == PART_NOMAD_TASK) {
        runtime_names_add_nomad(&names, name, part->id);
    } else if (part->kind == PART_SLURM_JOB) {
        strings_add_unique(&names.names, "slurm/%s", name);
        strings_add(&names.names, name);
    } else {
        strings_take_unique(&names.names, name_passes_for_another(name) ? text_printable(part->text) : STEAL(name));
    }
    return names;
}

static void surround_each(Strings *strings, const char *before, const char *separator, const char *after)
{
    ARRAY_FOREACH (text, *strings) {
        SCOPED(free) char *plain = *text;
        *text = xasprintf("%s%s%s%s", before ?: "", before ? separator : "", plain, after);
    }
}

static bool has_unique_id(const CgroupPart *part)
{
    return part->kind == PART_CONTAINER || part->kind == PART_KUBERNETES_POD || part->kind == PART_PODMAN_POD;
}

/* An id means one container wherever its cgroup is. A name in a path means what the host's runtime calls so only if the
 * host made that cgroup. */
static bool may_ask_runtime(const NameWalk *walk, const CgroupPart *part)
{
    switch (part->kind) {
    case PART_CONTAINER:
    case PART_PODMAN_POD:
    case PART_CONTAINERD_TASK:
        return true;
    case PART_KUBERNETES_POD:
        return walk->user == 0;
    case PART_LXC:
    case PART_LXC_MONITOR:
        return !walk->owner && strpbrk(part->name, "_-");
    case PART_LIBVIRT:
    case PART_SLURM_JOB:
        return !walk->owner && part->id;
    default:
        return false;
    }
}

static bool is_of_runtime(const NameWalk *walk, const CgroupPart *part)
{
    return part->kind != PART_PLAIN && part->kind != PART_SLICE && part->kind != PART_UNIT &&
           walk->guests < MAX_NESTED_GUESTS && (part->kind != PART_KUBERNETES_POD || walk->user == 0);
}

static RuntimeNames name_step(const NameWalk *walk, const CgroupPart *part)
{
    RuntimeNames names = {0};
    SCOPED(free) char *step = text_printable(part->name), *ending = xasprintf(".%s", step);
    add_all(&names.names, &walk->holder.names);
    surround_each(&names.names, NULL, "", ending);
    return names;
}

/* The names of a runtime's part, or none if it turns out to be a plain cgroup. It sets the flags of `facts`. */
static RuntimeNames name_of_runtime(const NameWalk *walk, const RuntimeQuestion *question, CgroupNames *facts)
{
    const CgroupPart *part = question->part;
    if (part->kind == PART_SLURM_STEP)
        return name_step(walk, part);
    facts->from_runtime = may_ask_runtime(walk, part);
    RuntimeNames names = {0};
    if (facts->from_runtime && walk->resolve)
        names = walk->resolve(walk->context, question);
    bool found = names.names.count > 0;
    facts->pending = facts->from_runtime && !found && part->id;
    if (part->kind == PART_CONTAINERD_TASK)
        return names;

    SCOPED(runtime_names_done) RuntimeNames in_path = names_in_path(part);
    const char *above = has_unique_id(part) ? walk->guest : walk->owner;
    surround_each(&in_path.names, above, "/", "");
    surround_each(&in_path.shared, above, "/", "");
    if (!found || part->kind == PART_SLURM_JOB)
        add_all(&names.names, &in_path.names);
    add_all(&names.shared, &in_path.shared);
    if (part->kind == PART_LXC_MONITOR)
        surround_each(&names.names, NULL, "", "/lxc.monitor");

    /* A whole id among the aliases marks a container, and a pod must not be summed with its containers. */
    if (has_unique_id(part))
        strings_add(&names.shared, part->kind == PART_PODMAN_POD ? part->name : part->id);
    if (unit_name_is_valid(part->text) && part->kind != PART_LXC && part->kind != PART_LXC_MONITOR) {
        /* A container's scope has its id in it, and is too long to be worth naming its units under. */
        SCOPED(runtime_names_done) RuntimeNames as_unit = name_unnamed(walk, part);
        add_all(has_unique_id(part) ? &names.shared : &names.names, &as_unit.names);
    }
    return names;
}

static void pass_named(NameWalk *walk, const CgroupPart *part, const RuntimeNames *names)
{
    bool is_pod = part->kind == PART_KUBERNETES_POD || part->kind == PART_PODMAN_POD;
    if (!is_pod)
        enter_guest(walk, names);
    else if (unit_name_is_slice(part->text))
        set_owner_if_none(walk);
    else
        replace_holder(walk, names);
}

static void take_names(CgroupNames *to, const RuntimeNames *names)
{
    if (names->names.count == 0)
        return;
    to->label = xstrdup(names->names.items[0]);
    add_all(&to->aliases, &(Strings){.items = names->names.items + 1, .count = names->names.count - 1});
    add_all(&to->aliases, &names->shared);
    add_all(&to->former, &names->former);
}

/* Passes one part. Of the last, it returns the names. */
static CgroupNames walk_part(NameWalk *walk, const RuntimeQuestion *question)
{
    const CgroupPart *part = question->part, *parent = question->parent;
    bool in_slice = parent && parent->kind != PART_LXC && unit_name_is_slice(parent->text);
    if (in_slice && !slice_may_hold(parent->text, part->text))
        enter_holder(walk, parent->text);

    CgroupNames result = {0};
    SCOPED(runtime_names_done) RuntimeNames names = {0};
    if (is_of_runtime(walk, part))
        names = name_of_runtime(walk, question, &result);
    bool named = names.names.count > 0;
    if (question->levels_up == 0) {
        if (!named)
            names = name_unnamed(walk, part);
        take_names(&result, &names);
    } else if (named) {
        pass_named(walk, part, &names);
    } else {
        pass_unnamed(walk, part);
    }
    return result;
}

CgroupNames cgroup_names_compose(const char *path, RuntimeResolver *resolve, void *context)
{
    SCOPED(walk_done) NameWalk walk = {.resolve = resolve, .context = context};
    SCOPED(free) char *copy = xstrdup(path);
    SCOPED(free) char **texts = xcalloc(strlen(path) / 2 + 1, sizeof(char *));
    size_t count = 0;
    for (char *cursor = copy, *text; (text = strtok_r(cursor, "/", &cursor));)
        texts[count++] = text;

    CgroupNames names = {0};
    SCOPED(cgroup_part_done) CgroupPart part = {0};
    for (size_t i = 0; i < count; i++) {
        SCOPED(cgroup_part_done) CgroupPart parent = part;
        RuntimeQuestion question = {path, count - 1 - i, &part, i > 0 ? &parent : NULL, walk.user};
        part = cgroup_part_parse(texts[i], question.parent, i + 1);
        cgroup_names_done(&names);
        names = walk_part(&walk, &question);
    }
    return names;
}

CgroupNames cgroup_names_copy(const CgroupNames *names)
{
    CgroupNames copy = *names;
    copy.label = xstrdup(names->label);
    copy.aliases = copy.former = (Strings){0};
    add_all(&copy.aliases, &names->aliases);
    add_all(&copy.former, &names->former);
    return copy;
}

void cgroup_names_merge_former(CgroupNames *names)
{
    SCOPED(strings_done) Strings former = EXCHANGE(names->former, (Strings){0});
    add_all(&names->aliases, &former);
}

bool cgroup_names_equal(const CgroupNames *a, const CgroupNames *b)
{
    return text_equal(a->label, b->label) && same_strings(&a->aliases, &b->aliases) &&
           same_strings(&a->former, &b->former);
}

void cgroup_names_done(CgroupNames *names)
{
    free(names->label);
    strings_done(&names->aliases);
    strings_done(&names->former);
    *names = (CgroupNames){0};
}

RuntimeNames runtime_names_copy(const RuntimeNames *names)
{
    RuntimeNames copy = {0};
    add_all(&copy.names, &names->names);
    add_all(&copy.former, &names->former);
    add_all(&copy.shared, &names->shared);
    return copy;
}

void runtime_names_done(RuntimeNames *names)
{
    strings_done(&names->names);
    strings_done(&names->former);
    strings_done(&names->shared);
    *names = (RuntimeNames){0};
}
