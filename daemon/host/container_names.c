#include "host/container_names.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>

#include "host/sysroot.h"
#include "host/untrusted.h"
#include "lib/clock.h"
#include "lib/json.h"
#include "lib/log.h"
#include "lib/map.h"
#include "lib/text.h"

#define MAX_FILE_BYTES (4 << 20)
#define MAX_OBJECT_BYTES (512 << 10)
#define MAX_NAME_BYTES 253 /* As in Kubernetes. */
/* A user decides how many cgroups to make and how slow the files are to read. So each user has a token bucket of
 * reading time: it holds USER_BURST_NS, and refills at 1/REFILL_FACTOR of real time. */
#define USER_BURST_NS (250 * NS_PER_MS)
#define REFILL_FACTOR 20

/* What Kubernetes calls the container that holds a pod's namespaces. */
#define SANDBOX "POD"
#define CONTAINERD_TASKS "io.containerd.runtime.v2.task"

typedef struct {
    const char *id;
    uid_t owner;      /* Unless 0, the files must be this user's, */
    const char *home; /* and below this folder with no link on the way. */
    ContainerName *found;
} ContainerSearch;

static int find_file(const ContainerSearch *search, const char *path)
{
    if (!search->home)
        return open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    SCOPED(close) int home = open(search->home, O_PATH | O_CLOEXEC);
    return untrusted_find(home, path + strlen(search->home));
}

static char *read_untrusted(const ContainerSearch *search, const char *path)
{
    struct stat status;
    SCOPED(close) int handle = find_file(search, path);
    if (!untrusted_is_file(handle, &status) || status.st_size > MAX_FILE_BYTES ||
        (search->owner != 0 && status.st_uid != search->owner))
        return NULL;
    SCOPED(close) int fd = untrusted_open(handle);
    SCOPED(free) char *text = xcalloc(status.st_size + 1, 1);
    return fd >= 0 && read(fd, text, status.st_size) > 0 ? STEAL(text) : NULL;
}

/* The value that the text starts with. */
static json_t *parse_leading(const char *text)
{
    return json_loadb(text, strnlen(text, MAX_OBJECT_BYTES), JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL, NULL);
}

static json_t *load_untrusted(const ContainerSearch *search, const char *path)
{
    SCOPED(free) char *text = read_untrusted(search, path);
    return text ? parse_leading(text) : NULL;
}

static bool is_name(const char *text)
{
    return text && *text && strlen(text) <= MAX_NAME_BYTES;
}

static bool found_container(const ContainerSearch *search, const char *container)
{
    if (is_name(container))
        search->found->container = text_printable(container);
    return is_name(container);
}

static bool found_in_pod(const ContainerSearch *search, const char *namespace, const char *pod, const char *container)
{
    if (!is_name(namespace) || !is_name(pod) || (container && !found_container(search, container)))
        return false;
    search->found->namespace = text_printable(namespace);
    search->found->pod = text_printable(pod);
    return true;
}

/* The kubelet's labels, which Docker and CRI-O keep, and the annotations that containerd makes of them. */
static bool found_in_labels(const ContainerSearch *search, const json_t *labels)
{
    static const struct {
        const char *namespace, *pod, *container;
    } keys[] = {
        {"io.kubernetes.pod.namespace", "io.kubernetes.pod.name", "io.kubernetes.container.name"},
        {"io.kubernetes.cri.sandbox-namespace", "io.kubernetes.cri.sandbox-name", "io.kubernetes.cri.container-name"},
    };
    for (size_t i = 0; i < LENGTH_OF(keys); i++)
        if (found_in_pod(search, json_get_string(labels, keys[i].namespace), json_get_string(labels, keys[i].pod),
                         json_get_string(labels, keys[i].container) ?: SANDBOX))
            return true;
    return found_container(search, json_get_string(labels, "nerdctl/name"));
}

static bool search_bundle(const ContainerSearch *search, const char *path)
{
    SCOPED(json_decref) json_t *config = load_untrusted(search, path);
    return found_in_labels(search, json_object_get(config, "annotations"));
}

static bool search_docker(const ContainerSearch *search, const char *root)
{
    SCOPED(free) char *path = sysroot_path("%s/containers/%s/config.v2.json", root, search->id);
    SCOPED(json_decref) json_t *config = load_untrusted(search, path);
    const char *name = json_get_string(config, "Name");
    return found_in_labels(search, json_object_get(json_object_get(config, "Config"), "Labels")) ||
           (name && found_container(search, name + (*name == '/')));
}

static bool search_moved_docker(const ContainerSearch *search, const char *settings_path)
{
    SCOPED(free) char *path = sysroot_path("%s", settings_path);
    SCOPED(json_decref) json_t *settings = load_untrusted(search, path);
    const char *root = json_get_string(settings, "data-root");
    return root && *root == '/' && search_docker(search, root);
}

static bool search_containerd(const ContainerSearch *search, const char *state)
{
    SCOPED(strings_done) Strings namespaces = {0};
    sysroot_list(&namespaces, "%s/" CONTAINERD_TASKS, state);
    ARRAY_FOREACH (namespace, namespaces) {
        SCOPED(free)
        char *path = sysroot_path("%s/" CONTAINERD_TASKS "/%s/%s/config.json", state, *namespace, search->id);
        if (search_bundle(search, path))
            return true;
    }
    return false;
}

/* The list holds every container, so only the object around the first mention of this one is parsed. */
static bool search_container_list(const ContainerSearch *search, const char *folder, const char *list)
{
    SCOPED(free) char *path = sysroot_path("%s/%s", folder, list);
    SCOPED(free) char *text = read_untrusted(search, path);
    SCOPED(free) char *quoted = xasprintf("\"%s\"", search->id);
    const char *mention = text ? strstr(text, quoted) : NULL;
    const char *start = mention ? memrchr(text, '{', mention - text) : NULL;
    SCOPED(json_decref) json_t *entry = start ? parse_leading(start) : NULL;
    return text_equal(json_get_string(entry, "id"), search->id) &&
           found_container(search, json_string_value(json_array_get(json_object_get(entry, "names"), 0)));
}

/* The storage library of Podman and CRI-O has a folder for each driver. */
static bool search_storage(const ContainerSearch *search, const char *root)
{
    static const char *const drivers[] = {"overlay", "btrfs", "zfs", "vfs"};
    for (size_t i = 0; i < LENGTH_OF(drivers); i++) {
        SCOPED(free) char *folder = xasprintf("%s/%s-containers", root, drivers[i]);
        SCOPED(free) char *bundle = sysroot_path("%s/%s/userdata/config.json", folder, search->id);
        if (search_bundle(search, bundle) || search_container_list(search, folder, "containers.json") ||
            search_container_list(search, folder, "volatile-containers.json"))
            return true;
    }
    return false;
}

/* The kubelet names its logs with three fields joined by underscores, which no name of its own may contain. Finds the
 * entry that ends so, and gives its fields without that ending. */
static bool find_log_fields(const char *folder, const char *ending, Strings *fields)
{
    SCOPED(free) char *path = sysroot_path("%s", folder);
    SCOPED(closedir) DIR *directory = opendir(path);
    for (struct dirent *entry; directory && (entry = readdir(directory));) {
        char *end = strstr(entry->d_name, ending);
        if (end && text_equal(end, ending)) {
            SCOPED(free) char *start = xstrndup(entry->d_name, end - entry->d_name);
            strings_split(fields, start, "_");
            return true;
        }
    }
    return false;
}

/* Covers any runtime under Kubernetes, wherever it keeps its own files. */
static bool search_kubelet_logs(const ContainerSearch *search, const char *folder)
{
    SCOPED(free) char *ending = xasprintf("-%s.log", search->id);
    SCOPED(strings_done) Strings fields = {0};
    return find_log_fields(folder, ending, &fields) && fields.count == 3 &&
           found_in_pod(search, fields.items[1], fields.items[0], fields.items[2]);
}

/* Not getpwuid(), which may wait on a directory server. */
static char *home_of(uid_t user)
{
    SCOPED(free) char *path = sysroot_path("/etc/passwd");
    SCOPED(fclose) FILE *file = fopen(path, "re");
    struct passwd storage, *entry;
    char buffer[4096];
    while (file && fgetpwent_r(file, &storage, buffer, sizeof(buffer), &entry) == 0)
        if (entry->pw_uid == user)
            return xstrdup(entry->pw_dir);
    return NULL;
}

/* Takes time out of the user's bucket, and returns whether any is left. */
static bool charge_read_time(uid_t user, int64_t spent_ns)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static Map full_at; /* By uid: the monotonic time at which the user's bucket is full again. */
    LOCK_SCOPE(&lock);
    int64_t *full_ns = map_get(&full_at, user), now_ns = clock_ns(CLOCK_MONOTONIC);
    if (!full_ns) {
        full_ns = xcalloc(1, sizeof(*full_ns));
        map_put(&full_at, user, full_ns);
    }
    *full_ns = MAX(*full_ns, now_ns) + spent_ns * REFILL_FACTOR;
    return *full_ns - now_ns < USER_BURST_NS * REFILL_FACTOR;
}

static bool search_rootless(const char *id, uid_t user, ContainerName *ret)
{
    SCOPED(free) char *home = home_of(user);
    if (!home)
        return false;
    bool has_time = charge_read_time(user, 0);
    if (!has_time) {
        log_debug("not looking up container %.12s now: uid %u's files have taken too long to read", id, user);
        return false;
    }
    SCOPED(free) char *top = sysroot_path("%s", home);
    SCOPED(free) char *storage = xasprintf("%s/.local/share/containers/storage", home);
    SCOPED(free) char *docker = xasprintf("%s/.local/share/docker", home);
    ContainerSearch search = {.id = id, .owner = user, .home = top, .found = ret};
    int64_t began_ns = clock_ns(CLOCK_MONOTONIC);
    bool found = search_storage(&search, storage) || search_docker(&search, docker);
    charge_read_time(user, clock_ns(CLOCK_MONOTONIC) - began_ns);
    return found;
}

bool container_name_find(const char *id, uid_t user, ContainerName *ret)
{
    static const struct {
        bool (*search)(const ContainerSearch *search, const char *place);
        const char *place;
    } places[] = {
        {search_moved_docker, "/etc/docker/daemon.json"},
        {search_docker, "/var/lib/docker"},
        {search_docker, "/var/snap/docker/common/var-lib-docker"},
        {search_containerd, "/run/containerd"},
        {search_containerd, "/run/k3s/containerd"},
        {search_containerd, "/run/k0s/containerd"},
        {search_containerd, "/var/snap/microk8s/common/run/containerd"},
        {search_storage, "/run/containers/storage"},
        {search_kubelet_logs, "/var/log/containers"},
        {search_storage, "/var/lib/containers/storage"},
    };
    *ret = (ContainerName){0};
    if (user != 0)
        return search_rootless(id, user, ret);
    for (size_t i = 0; i < LENGTH_OF(places); i++)
        if (places[i].search(&(ContainerSearch){.id = id, .found = ret}, places[i].place))
            return true;
    return false;
}

bool pod_name_find(const char *uid, ContainerName *ret)
{
    *ret = (ContainerName){0};
    SCOPED(free) char *ending = xasprintf("_%s", uid);
    SCOPED(strings_done) Strings fields = {0};
    return find_log_fields("/var/log/pods", ending, &fields) && fields.count == 2 &&
           found_in_pod(&(ContainerSearch){.found = ret}, fields.items[0], fields.items[1], NULL);
}

bool containerd_has_task(const char *namespace, const char *id)
{
    SCOPED(free) char *path = sysroot_path("/run/containerd/" CONTAINERD_TASKS "/%s/%s", namespace, id);
    return *namespace != '.' && *id != '.' && access(path, F_OK) == 0;
}

void container_name_done(ContainerName *name)
{
    free(name->namespace);
    free(name->pod);
    free(name->container);
    *name = (ContainerName){0};
}
