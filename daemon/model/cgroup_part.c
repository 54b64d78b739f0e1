#include "model/cgroup_part.h"

#include <fnmatch.h>

#include "lib/text.h"

#define DIGITS "0123456789"
#define SHORT_ID_LENGTH 12
#define UUID_LENGTH 36
#define POD_HASH_LENGTH 32 /* A static pod has this in place of a UUID. */
#define SLUID_DIGITS 13

/* The length of the text before the suffix, or 0 if it ends otherwise. */
static size_t length_before(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length > suffix_length && text_equal(text + length - suffix_length, suffix) ? length - suffix_length : 0;
}

/* NULL unless the text has both, with something between them. */
static char *text_between(const char *text, const char *prefix, const char *suffix)
{
    const char *rest = text_after(text, prefix);
    size_t length = rest ? length_before(rest, suffix) : 0;
    return length > 0 ? xstrndup(rest, length) : NULL;
}

static bool is_number(const char *text)
{
    return text && *text && !text[strspn(text, DIGITS)];
}

static bool is_leaf_unit(const char *name)
{
    static const char *const suffixes[] = {".service", ".scope", ".socket", ".mount", ".swap"};
    for (size_t i = 0; i < LENGTH_OF(suffixes); i++)
        if (length_before(name, suffixes[i]) > 0)
            return true;
    return false;
}

bool unit_name_is_slice(const char *name)
{
    return length_before(name, ".slice") > 0;
}

bool unit_name_is_valid(const char *name)
{
    return is_leaf_unit(name) || unit_name_is_slice(name);
}

char *unit_name_unescape(const char *name)
{
    char *plain = xstrdup(name), *end = plain;
    while (*name) {
        bool escaped = text_after(name, "\\x") && strspn(name + 2, HEX_DIGITS) >= 2 && !text_after(name, "\\x00");
        *end++ = escaped ? (char)strtol((char[]){name[2], name[3], '\0'}, NULL, 16) : *name;
        name += escaped ? 4 : 1;
    }
    *end = '\0';
    return plain;
}

static bool is_nomad_partition(const char *name)
{
    return text_equal(name, "share.slice") || text_equal(name, "reserve.slice");
}

/* systemd puts a-b.slice in a.slice, and init.scope only at the top of its tree. */
bool slice_may_hold(const char *slice, const char *child)
{
    if (!unit_name_is_slice(child))
        return !text_equal(child, "init.scope");
    size_t length = length_before(slice, ".slice");
    return (strncmp(slice, child, length) == 0 && child[length] == '-') ||
           (text_equal(slice, "nomad.slice") && is_nomad_partition(child));
}

bool unit_is_runtime(const char *name)
{
    static const char *const patterns[] = {
        "lxc.service", "lxc@*.service", "incus.service", "lxd.service", "snap.lxd.daemon.service", "*slurmstepd.scope",
    };
    for (size_t i = 0; i < LENGTH_OF(patterns); i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return false;
}

/* Each function below fills the part in and returns true, or leaves it as it is. */

typedef struct {
    const char *text, *parent; /* The parent's text is empty at the top. */
    CgroupPartKind parent_kind;
    size_t depth;
} PartPlace;

static bool set_part(CgroupPart *part, CgroupPartKind kind, char *name)
{
    if (name)
        *part = (CgroupPart){.kind = kind, .text = part->text, .name = name};
    return name != NULL;
}

static bool set_part_with_id(CgroupPart *part, CgroupPartKind kind, const char *id)
{
    set_part(part, kind, xstrndup(id, SHORT_ID_LENGTH));
    part->id = xstrndup(id, CONTAINER_ID_LENGTH);
    return true;
}

/* PARENT-libpod_pod_ID.slice under the systemd driver, and libpod_parent/ID under cgroupfs. */
static bool parse_podman_pod(const PartPlace *at, CgroupPart *part)
{
    const char *mark = strstr(at->text, "-libpod_pod_");
    SCOPED(free) char *id = mark ? text_between(mark, "-libpod_pod_", ".slice") : NULL;
    if (id && is_container_id(id))
        return set_part_with_id(part, PART_PODMAN_POD, id);
    if (text_equal(at->parent, "libpod_parent") && is_container_id(at->text))
        return set_part_with_id(part, PART_PODMAN_POD, at->text);
    return false;
}

/* ID or RUNTIME-ID under the cgroupfs driver, RUNTIME-ID.scope under systemd's, and SLICE:RUNTIME:ID where the kubelet
 * and its runtime disagree. Conmon, which watches a container from outside, is not that container. */
static bool parse_container(const PartPlace *at, CgroupPart *part)
{
    size_t end = length_before(at->text, ".scope") ?: strlen(at->text);
    if (end < CONTAINER_ID_LENGTH || strstr(at->text, "conmon-"))
        return false;
    const char *id = at->text + end - CONTAINER_ID_LENGTH;
    if (strspn(id, HEX_DIGITS) != CONTAINER_ID_LENGTH || (id > at->text && id[-1] != '-' && id[-1] != ':'))
        return false;
    return set_part_with_id(part, PART_CONTAINER, id);
}

/* podUID under the cgroupfs driver, and kubepods-CLASS-podUID.slice, with underscores for dashes, under systemd's. */
static bool parse_kubernetes_pod(const PartPlace *at, CgroupPart *part)
{
    size_t slice_end = length_before(at->text, ".slice");
    const char *dash = strrchr(at->text, '-'), *start = text_after(slice_end > 0 && dash ? dash + 1 : at->text, "pod");
    size_t length = start ? at->text + (slice_end ?: strlen(at->text)) - start : 0;
    if ((length != UUID_LENGTH && length != POD_HASH_LENGTH) || strspn(start, HEX_DIGITS "-_") != length)
        return false;
    char *uid = xstrndup(start, length);
    for (char *underscore = uid; (underscore = strchr(underscore, '_'));)
        *underscore = '-';
    set_part(part, PART_KUBERNETES_POD, xasprintf("pod%s", uid));
    part->id = uid;
    return true;
}

/* lxc.payload.NAME and lxc.monitor.NAME since LXC 4, and /lxc.payload/NAME or /lxc/NAME before it and on Proxmox. */
static bool parse_lxc(const PartPlace *at, CgroupPart *part)
{
    if (at->depth == 2 && (text_equal(at->parent, "lxc") || text_equal(at->parent, "lxc.payload")) &&
        !text_after(at->text, "lxc.") && !unit_name_is_valid(at->text))
        return set_part(part, PART_LXC, xstrdup(at->text));
    if (at->depth == 2 && text_equal(at->parent, "lxc.monitor"))
        return set_part(part, PART_LXC_MONITOR, xstrdup(at->text));
    if (text_after(at->text, "lxc.monitor."))
        return set_part(part, PART_LXC_MONITOR, text_between(at->text, "lxc.monitor.", ""));
    return set_part(part, PART_LXC, text_between(at->text, "lxc.payload.", ""));
}

/* libvirt calls a machine DRIVER-ID-NAME, or for a user's or an embedded driver DRIVER-WHOSE-ID-NAME. It drops from the
 * name what a host name cannot hold, which may be all of it, and cuts the whole to 64 bytes. */
static bool parse_libvirt_machine(const char *machine, CgroupPart *part)
{
    static const char *const drivers[] = {"qemu", "lxc", "ch"};
    for (size_t i = 0; i < LENGTH_OF(drivers); i++) {
        const char *rest = text_after(machine, drivers[i]);
        for (const char *dash = rest; dash && *dash == '-'; dash = strchr(dash + 1, '-')) {
            size_t digits = strspn(dash + 1, DIGITS);
            const char *end = dash + 1 + digits;
            if (digits == 0 || (*end && *end != '-'))
                continue;
            set_part(part, PART_LIBVIRT, xstrdup(*end && end[1] ? end + 1 : machine));
            part->id = dash == rest ? xstrndup(dash + 1, digits) : NULL;
            part->driver = drivers[i];
            return true;
        }
    }
    return false;
}

/* Without systemd: MACHINE.libvirt-DRIVER. */
static bool parse_libvirt(const PartPlace *at, CgroupPart *part)
{
    const char *dot = strrchr(at->text, '.');
    if (!dot || !text_after(dot, ".libvirt-"))
        return false;
    SCOPED(free) char *machine = xstrndup(at->text, dot - at->text);
    return parse_libvirt_machine(machine, part);
}

/* machined makes machine-NAME.scope. `machinectl start` runs systemd-nspawn@NAME.service, and an nspawn that makes its
 * own scope calls it NAME.scope, in machine.slice. */
static bool parse_machine(const PartPlace *at, CgroupPart *part)
{
    if (!unit_name_is_slice(at->parent))
        return false;
    SCOPED(free) char *escaped = text_between(at->text, "machine-", ".scope");
    escaped = escaped ?: text_between(at->text, "systemd-nspawn@", ".service");
    escaped = escaped ?: text_between(at->text, "systemd-vmspawn@", ".service");
    bool of_another_tool = text_after(at->text, "libpod-") || text_after(at->text, "run-");
    if (!escaped && text_equal(at->parent, "machine.slice") && !of_another_tool && slice_may_hold(at->parent, at->text))
        escaped = text_between(at->text, "", ".scope");
    if (!escaped)
        return false;
    SCOPED(free) char *machine = unit_name_unescape(escaped);
    if (text_after(at->text, "machine-") && parse_libvirt_machine(machine, part))
        return true;
    return set_part(part, PART_MACHINE, STEAL(machine));
}

/* ALLOCATION.TASK.scope in nomad.slice or a partition of it, and on cgroup v1 ALLOCATION.TASK. */
static bool parse_nomad_task(const PartPlace *at, CgroupPart *part)
{
    bool is_v1 = text_equal(at->parent, "nomad");
    if (!is_v1 && !text_equal(at->parent, "nomad.slice") && !is_nomad_partition(at->parent))
        return false;
    if (strspn(at->text, HEX_DIGITS "-") != UUID_LENGTH)
        return false;
    if (!set_part(part, PART_NOMAD_TASK, text_between(at->text + UUID_LENGTH, ".", is_v1 ? "" : ".scope")))
        return false;
    part->id = xstrndup(at->text, UUID_LENGTH);
    return true;
}

/* [NODE_]slurmstepd.scope/job_ID/step_ID, where Slurm 26.05 has a SLUID for job_ID; on cgroup v1 uid_UID/job_ID. */
static bool parse_slurm(const PartPlace *at, CgroupPart *part)
{
    if (at->parent_kind == PART_SLURM_JOB)
        return set_part(part, PART_SLURM_STEP, text_between(at->text, "step_", ""));
    bool in_scope = text_equal(at->parent, "slurmstepd.scope") || length_before(at->parent, "_slurmstepd.scope") > 0;
    const char *job = text_after(at->text, "job_"), *sluid = text_after(at->text, "s");
    if (is_number(job) && (in_scope || is_number(text_after(at->parent, "uid_"))))
        return set_part(part, PART_SLURM_JOB, xstrdup(job));
    if (!in_scope || !sluid || strspn(sluid, DIGITS "ABCDEFGHJKMNPQRSTVWXYZ") != SLUID_DIGITS || sluid[SLUID_DIGITS])
        return false;
    set_part(part, PART_SLURM_JOB, xstrdup(at->text));
    part->id = xstrdup(at->text);
    return true;
}

CgroupPart cgroup_part_parse(const char *text, const CgroupPart *parent, size_t depth)
{
    static bool (*const parsers[])(const PartPlace *at, CgroupPart *part) = {
        parse_lxc,     parse_podman_pod, parse_container,  parse_kubernetes_pod,
        parse_libvirt, parse_machine,    parse_nomad_task, parse_slurm,
    };
    /* systemd puts an underscore before a name that might clash with a file of the kernel's. */
    text += *text == '_' && unit_name_is_valid(text + 1);
    PartPlace at = {text, parent ? parent->text : "", parent ? parent->kind : PART_PLAIN, depth};
    CgroupPart part = {.text = text};
    for (size_t i = 0; i < LENGTH_OF(parsers); i++) {
        bool parsed = parsers[i](&at, &part);
        if (parsed)
            return part;
    }
    part.name = xstrdup(text);
    if (unit_name_is_slice(text))
        part.kind = PART_SLICE;
    else if (is_leaf_unit(text))
        part.kind = PART_UNIT;
    else if (depth == 2 && at.parent_kind == PART_PLAIN)
        part.kind = PART_CONTAINERD_TASK;
    return part;
}

void cgroup_part_done(CgroupPart *part)
{
    free(part->name);
    free(part->id);
    *part = (CgroupPart){0};
}
