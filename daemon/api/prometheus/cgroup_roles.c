/* On each path from the root, the workload is the first cgroup that can stand for all below it: a container, a named
 * cgroup with no tenant, or a leaf. Slices and pods only group others, and never are one. A cgroup that has had
 * descendants keeps that mark, so that its labels do not change each time that its children come and go. */
#include "api/prometheus/cgroup_roles.h"

#include "lib/text.h"
#include "model/cgroup_pattern.h"

typedef struct RoleNode RoleNode;
struct RoleNode {
    char *path, *label;
    uint64_t update;    /* The last that had it. */
    RoleNode *ancestor; /* The nearest that is measured. */
    bool is_unit, is_grouping;
    bool had_descendants, had_tenants;
    CgroupRole role;
};

typedef ARRAY(RoleNode *) RoleNodes;

static bool has_container_id(const Target *target)
{
    ARRAY_FOREACH (alias, target->aliases)
        if (is_container_id(*alias))
            return true;
    return false;
}

static const char *base_name(const Target *target)
{
    return strrchr(target->name, '/') ?: target->name;
}

static bool has_suffix(const Target *target, const char *suffix)
{
    return text_equal(strrchr(base_name(target), '.'), suffix);
}

static bool is_slice(const Target *target)
{
    return has_suffix(target, ".slice");
}

/* podUID under the cgroupfs driver, and kubepods-CLASS-podUID.slice under systemd's. */
static bool is_pod(const Target *target)
{
    const char *name = base_name(target);
    return cgroup_is_of_kubernetes(target) && (is_slice(target) ? strstr(name, "-pod") : text_after(name, "/pod"));
}

static void describe(CgroupRoles *roles, const Target *target)
{
    RoleNode *node = map_get_named(&roles->by_path, target->name);
    if (!node) {
        node = xcalloc(1, sizeof(*node));
        node->path = xstrdup(target->name);
        node->role.is_pod = is_pod(target);
        node->is_unit = has_suffix(target, ".service") || has_suffix(target, ".scope");
        node->is_grouping = text_equal(target->name, "/") || is_slice(target) || node->role.is_pod;
        map_put_named(&roles->by_path, node->path, node);
    }
    node->update = roles->updates;
    if (!text_equal(node->label, target->label))
        free(EXCHANGE(node->label, xstrdup(target->label)));
    node->role.is_container = has_container_id(target);
}

static void forget_absent(CgroupRoles *roles)
{
    RoleNodes absent = {0};
    MAP_FOREACH (entry, &roles->by_path)
        if (((RoleNode *)entry->value)->update != roles->updates)
            ARRAY_PUSH(absent, entry->value);
    ARRAY_FOREACH (node, absent) {
        map_remove_named(&roles->by_path, (*node)->path);
        free((*node)->path);
        free((*node)->label);
        free(*node);
    }
    free(absent.items);
}

/* The root is left out, since it is never a workload or a container. */
static RoleNode *find_ancestor(const CgroupRoles *roles, const RoleNode *node)
{
    SCOPED(free) char *path = xstrdup(node->path);
    for (char *slash = strrchr(path, '/'); slash && slash > path; slash = strrchr(path, '/')) {
        *slash = '\0';
        RoleNode *ancestor = map_get_named(&roles->by_path, path);
        if (ancestor)
            return ancestor;
    }
    return NULL;
}

/* A unit, a container, or whatever has a name of its own. A virtual machine's web/vcpu0 is only a part of web. */
static bool is_tenant_of(const RoleNode *node, const RoleNode *above)
{
    if (!node->label)
        return false;
    const char *rest = above->label ? text_after(node->label, above->label) : NULL;
    return node->is_unit || node->role.is_container || !rest || *rest != '/';
}

static void mark_ancestors(const RoleNode *node)
{
    for (RoleNode *above = node->ancestor; above; above = above->ancestor) {
        above->had_descendants = true;
        above->had_tenants |= is_tenant_of(node, above);
    }
}

static bool stands_for_its_tree(const RoleNode *node)
{
    if (node->is_grouping)
        return false;
    return node->role.is_container || !(node->label ? node->had_tenants : node->had_descendants);
}

static void assign_role(RoleNode *node)
{
    node->role.is_workload = stands_for_its_tree(node);
    node->role.in_container = false;
    for (const RoleNode *above = node->ancestor; above; above = above->ancestor) {
        node->role.is_workload &= !stands_for_its_tree(above);
        node->role.in_container |= above->role.is_container;
    }
}

void cgroup_roles_update(CgroupRoles *roles, const Roster *roster)
{
    roles->updates++;
    for (size_t i = 0; i < roster->count; i++)
        if (roster->targets[i]->kind == TARGET_CGROUP)
            describe(roles, roster->targets[i]);
    forget_absent(roles);
    MAP_FOREACH (entry, &roles->by_path)
        ((RoleNode *)entry->value)->ancestor = find_ancestor(roles, entry->value);
    MAP_FOREACH (entry, &roles->by_path)
        mark_ancestors(entry->value);
    MAP_FOREACH (entry, &roles->by_path)
        assign_role(entry->value);
}

CgroupRole cgroup_role_of(const CgroupRoles *roles, const Target *target)
{
    const RoleNode *node = target->kind == TARGET_CGROUP ? map_get_named(&roles->by_path, target->name) : NULL;
    return node ? node->role : (CgroupRole){0};
}

void cgroup_roles_done(CgroupRoles *roles)
{
    roles->updates++;
    forget_absent(roles);
    map_done(&roles->by_path);
}
