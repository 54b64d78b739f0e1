#include "host/runtime_names.h"

#include "host/former_names.h"
#include "host/guest_names.h"
#include "lib/ancestor.h"
#include "lib/text.h"

static void add_kubernetes_names(RuntimeNames *names, const ContainerName *found)
{
    if (found->container) {
        strings_add_unique(&names->names, "%s/%s/%s", found->namespace, found->pod, found->container);
        strings_add_unique(&names->names, "%s/%s", found->pod, found->container);
        strings_add_unique(&names->shared, "%s", found->container);
    }
    Strings *of_pod = found->container ? &names->shared : &names->names;
    strings_add_unique(of_pod, "%s/%s", found->namespace, found->pod);
    strings_add_unique(of_pod, "%s", found->pod);
}

/* Nomad's Docker driver calls a container TASK-ALLOCATION. */
static void add_nomad_names(RuntimeNames *names, const ContainerName *found)
{
    SCOPED(free) char *ending = xasprintf("-%s", found->allocation);
    const char *end = strstr(found->container, ending);
    SCOPED(free) char *task = text_equal(end, ending) ? xstrndup(found->container, end - found->container) : NULL;
    if (task && *task)
        runtime_names_add_nomad(names, task, found->allocation);
}

static RuntimeNames names_of_container(const ContainerName *found, uid_t user)
{
    RuntimeNames names = {0};
    if (!found->pod && !found->container)
        return names;
    /* A user's container must not pass for one of the machine's units, pods or paths. */
    if (user != 0 && (found->pod || name_passes_for_another(found->container)))
        strings_add_unique(&names.names, "user@%u.service/%s", user, found->container);
    else if (found->pod)
        add_kubernetes_names(&names, found);
    else
        strings_add(&names.names, found->container);
    if (user == 0 && found->allocation)
        add_nomad_names(&names, found);
    return names;
}

static void add_former_names(RuntimeNames *names, const RuntimeQuestion *question, const char *earlier_label)
{
    const char *label = names->names.items[0];
    if (earlier_label && !text_equal(earlier_label, label))
        former_names_add(question->user, question->part->id, earlier_label);
    SCOPED(strings_done) Strings former = {0};
    former_names_list(question->user, question->part->id, &former);
    ARRAY_FOREACH (name, former)
        if (!text_equal(*name, label))
            strings_add(&names->former, *name);
}

static RuntimeNames names_of_slurm_job(const RuntimeQuestion *question)
{
    SCOPED(free) char *path = xstrdup(question->path);
    for (size_t level = 0; level < question->levels_up; level++)
        path_go_up(path);
    return slurm_names_find(path);
}

static RuntimeNames find_names(const RuntimeQuestion *question, const char *earlier_label, ContainerName *found)
{
    const CgroupPart *part = question->part;
    RuntimeNames names = {0};
    switch (part->kind) {
    case PART_CONTAINER:
        container_name_find(part->id, question->user, found);
        names = names_of_container(found, question->user);
        if (found->source.file.path && names.names.count > 0)
            add_former_names(&names, question, earlier_label);
        return names;
    case PART_KUBERNETES_POD:
        pod_name_find(part->id, found);
        return names_of_container(found, question->user);
    case PART_PODMAN_POD:
        podman_pod_name_find(part->id, question->user, found);
        return names_of_container(found, question->user);
    case PART_CONTAINERD_TASK:
        if (containerd_has_task(question->parent->text, part->text))
            strings_take_unique(&names.names, text_printable(part->text));
        return names;
    case PART_LXC:
    case PART_LXC_MONITOR:
        return lxc_names_find(part);
    case PART_LIBVIRT:
        return libvirt_names_find(part);
    case PART_SLURM_JOB:
        return names_of_slurm_job(question);
    default:
        return names;
    }
}

typedef struct {
    const char *earlier_label;
    RuntimeAnswer answer;
} OwnLookup;

static RuntimeNames resolve_own(void *context, const RuntimeQuestion *question)
{
    OwnLookup *lookup = context;
    if (question->levels_up > 0)
        return (RuntimeNames){0};
    lookup->answer.id = xstrdup(question->part->id);
    lookup->answer.names = find_names(question, lookup->earlier_label, &lookup->answer.container);
    return runtime_names_copy(&lookup->answer.names);
}

RuntimeAnswer runtime_names_read(const char *path, const char *earlier_label)
{
    OwnLookup lookup = {.earlier_label = earlier_label};
    SCOPED(cgroup_names_done) CgroupNames names = cgroup_names_compose(path, resolve_own, &lookup);
    lookup.answer.pending = names.pending;
    return lookup.answer;
}

void runtime_answer_done(RuntimeAnswer *answer)
{
    runtime_names_done(&answer->names);
    free(answer->id);
    container_name_done(&answer->container);
}

static RuntimeNames resolve_each(void *context, const RuntimeQuestion *question)
{
    (void)context;
    SCOPED(container_name_done) ContainerName found = {0};
    return find_names(question, /* earlier_label */ NULL, &found);
}

CgroupNames cgroup_names_read(const char *path)
{
    return cgroup_names_compose(path, resolve_each, NULL);
}
