/* What Docker, Podman, containerd, CRI-O and the kubelet leave on disk, under the sysroot. No runtime is asked, so none
 * can hang. */
#pragma once

#include "host/runtime_file.h"
#include "lib/json.h"
#include "lib/strings.h"

/* Where a rename of a container will show. */
typedef struct {
    RuntimeFile file; /* Its path is NULL if the container cannot be renamed. */
    bool is_list;     /* The file has many containers: see container_list_read(). */
} NameSource;

/* Each text is printable, or NULL. The first two are both set or both NULL. */
typedef struct {
    char *namespace, *pod; /* Of Kubernetes. */
    char *container;
    char *allocation; /* Of Nomad. */
    NameSource source;
} ContainerName;

void container_name_done(ContainerName *name);
DEFINE_SCOPED_VALUE(ContainerName, container_name_done)

/* `id` must be hexadecimal. With a `user` other than 0, it searches that user's rootless containers and no others. */
bool container_name_find(const char *id, uid_t user, ContainerName *ret);
/* The same for a pod of Podman's, whose name becomes `container`. */
bool podman_pod_name_find(const char *id, uid_t user, ContainerName *ret);
/* `uid` must be hexadecimal, with or without dashes. */
bool pod_name_find(const char *uid, ContainerName *ret);
/* Whether containerd runs a container whose id is a name, as `ctr run` makes them. Neither text may hold a slash. */
bool containerd_has_task(const char *namespace, const char *id);

/* An object that has the printable name of each container in the list, by id. */
json_t *container_list_read(RuntimeFile *list);
