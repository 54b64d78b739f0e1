#include "host/cgroup_names.h"

#include "host/container_names.h"
#include "lib/text.h"

#define SHORT_ID_LENGTH 12
/* A UUID, or for a static pod a hash without dashes. */
#define POD_UUID_LENGTH 36
#define POD_HASH_LENGTH 32

/* The length of the text before the suffix, or 0 if it ends otherwise. */
static size_t length_before(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length > suffix_length && text_equal(text + length - suffix_length, suffix) ? length - suffix_length : 0;
}

/* A unit that has processes, and may hand the tree below it to another manager. */
static bool is_leaf_unit(const char *name)
{
    static const char *const suffixes[] = {".service", ".scope", ".socket", ".mount", ".swap"};
    for (size_t i = 0; i < LENGTH_OF(suffixes); i++)
        if (length_before(name, suffixes[i]) > 0)
            return true;
    return false;
}

static bool is_unit(const char *name)
{
    return is_leaf_unit(name) || length_before(name, ".slice") > 0;
}

/* systemd writes a byte that a unit's name cannot hold as \xNN. */
static char *unescape_unit(const char *unit)
{
    char *plain = xstrdup(unit), *end = plain;
    while (*unit) {
        bool escaped = text_after(unit, "\\x") && strspn(unit + 2, HEX_DIGITS) >= 2 && !text_after(unit, "\\x00");
        *end++ = escaped ? (char)strtol((char[]){unit[2], unit[3], '\0'}, NULL, 16) : *unit;
        unit += escaped ? 4 : 1;
    }
    *end = '\0';
    return plain;
}

/* ID or RUNTIME-ID under the cgroupfs driver, RUNTIME-ID.scope under systemd's, and SLICE:RUNTIME:ID where the kubelet
 * and its runtime disagree. Conmon, which watches a container from outside, is not that container. */
static char *container_id_in(const char *name)
{
    size_t end = length_before(name, ".scope") ?: strlen(name);
    if (end < CONTAINER_ID_LENGTH || strstr(name, "conmon-"))
        return NULL;
    const char *id = name + end - CONTAINER_ID_LENGTH;
    if (strspn(id, HEX_DIGITS) != CONTAINER_ID_LENGTH || (id > name && id[-1] != '-' && id[-1] != ':'))
        return NULL;
    return xstrndup(id, CONTAINER_ID_LENGTH);
}

/* podUID under the cgroupfs driver, and kubepods-CLASS-podUID.slice, with underscores for dashes, under systemd's. */
static char *pod_uid_in(const char *name)
{
    size_t slice_end = length_before(name, ".slice");
    const char *dash = strrchr(name, '-'), *start = text_after(slice_end > 0 && dash ? dash + 1 : name, "pod");
    size_t length = start ? name + (slice_end ?: strlen(name)) - start : 0;
    if ((length != POD_UUID_LENGTH && length != POD_HASH_LENGTH) || strspn(start, HEX_DIGITS "-_") != length)
        return NULL;
    char *uid = xstrndup(start, length);
    for (char *underscore = uid; (underscore = strchr(underscore, '_'));)
        *underscore = '-';
    return uid;
}

/* The user whose own systemd manages this cgroup, or 0. */
static uid_t managing_user(const char *path)
{
    const char *manager = strstr(path, "/user@");
    return manager ? strtoul(manager + strlen("/user@"), NULL, 10) : 0;
}

static void add_found_names(CgroupNames *names, const ContainerName *found, uid_t user)
{
    /* A user's container must not pass for one of the machine's units, pods or paths. */
    if (user != 0 && (found->pod || is_unit(found->container) || strchr(found->container, '/'))) {
        names->label = xasprintf("user@%u.service/%s", user, found->container);
        return;
    }
    if (!found->pod) {
        names->label = xstrdup(found->container);
        return;
    }
    char *pod = xasprintf("%s/%s", found->namespace, found->pod);
    strings_add(&names->aliases, found->pod);
    if (!found->container) {
        names->label = pod;
        return;
    }
    names->label = xasprintf("%s/%s", pod, found->container);
    strings_take_unique(&names->aliases, pod);
    strings_add_unique(&names->aliases, "%s/%s", found->pod, found->container);
    strings_add_unique(&names->aliases, "%s", found->container);
}

static bool name_container_or_pod(const char *path, const char *name, bool read_files, CgroupNames *names)
{
    SCOPED(container_name_done) ContainerName found = {0};
    SCOPED(free) char *id = container_id_in(name);
    uid_t user = managing_user(path);
    SCOPED(free) char *uid = id || user != 0 ? NULL : pod_uid_in(name);
    if (!id && !uid)
        return false;

    names->from_runtime = true;
    names->pending = true;
    if (read_files)
        names->pending = id ? !container_name_find(id, user, &found) : !pod_name_find(uid, &found);
    if (names->pending)
        names->label = id ? xstrndup(id, SHORT_ID_LENGTH) : xasprintf("pod%s", uid);
    else
        add_found_names(names, &found, user);
    strings_add(&names->aliases, id ?: uid);
    if (is_unit(name))
        strings_take_unique(&names->aliases, text_printable(name));
    return true;
}

/* The label of the nearest container or unit among the ancestors of `parts`, or NULL. */
static char *holder_label(const char *path, const Strings *parts, bool read_files, CgroupNames *names)
{
    for (size_t i = parts->count - 1; i-- > 0;) {
        SCOPED(free) char *id = container_id_in(parts->items[i]);
        SCOPED(cgroup_names_done) CgroupNames outer = {0};
        if (id && name_container_or_pod(path, parts->items[i], read_files, &outer)) {
            names->from_runtime = true;
            names->pending = outer.pending;
            return STEAL(outer.label);
        }
        if (is_leaf_unit(parts->items[i]))
            return xstrdup(parts->items[i]);
    }
    return NULL;
}

static CgroupNames find_names(const char *path, bool read_files)
{
    CgroupNames names = {0};
    SCOPED(strings_done) Strings parts = {0};
    strings_split(&parts, path, "/");
    const char *name = parts.count > 0 ? parts.items[parts.count - 1] : "";
    if (name_container_or_pod(path, name, read_files, &names))
        return names;
    /* `ctr run` makes NAMESPACE/NAME. */
    names.from_runtime = parts.count == 2 && !is_unit(name);
    if (names.from_runtime && read_files && containerd_has_task(parts.items[0], name))
        return (CgroupNames){.label = text_printable(name), .from_runtime = true};

    /* crun keeps a container's processes in a child of this name. */
    if (!is_unit(name) && !text_equal(name, "container"))
        return names;
    /* The units of a user's or a container's own systemd are named under what holds them, so that they are not taken
     * for the machine's. */
    SCOPED(free) char *holder = holder_label(path, &parts, read_files, &names);
    if (!holder && !is_unit(name))
        return names;
    name += *name == '_'; /* systemd puts this before a name that might clash with a file of the kernel's. */
    SCOPED(free) char *label = holder ? xasprintf("%s/%s", holder, name) : xstrdup(name);
    SCOPED(free) char *plain = unescape_unit(label);
    names.label = text_printable(label);
    if (!text_equal(plain, label))
        strings_take_unique(&names.aliases, text_printable(plain));
    return names;
}

CgroupNames cgroup_names_from_path(const char *path)
{
    return find_names(path, /* read_files */ false);
}

CgroupNames cgroup_names_read(const char *path)
{
    return find_names(path, /* read_files */ true);
}

CgroupNames cgroup_names_copy(const CgroupNames *names)
{
    CgroupNames copy = {.label = xstrdup(names->label), .from_runtime = names->from_runtime, .pending = names->pending};
    ARRAY_FOREACH (alias, names->aliases)
        strings_add(&copy.aliases, *alias);
    return copy;
}

void cgroup_names_done(CgroupNames *names)
{
    free(names->label);
    strings_done(&names->aliases);
    *names = (CgroupNames){0};
}
