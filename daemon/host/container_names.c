#include "host/container_names.h"

#include "host/sysroot.h"
#include "lib/clock.h"
#include "lib/text.h"

#define MAX_OBJECT_BYTES (512 << 10)
#define MAX_NAME_BYTES 253 /* As in Kubernetes. */
#define MAX_DATABASE_BYTES (64 << 20)
#define DATABASE_READ_BYTES (256 << 10)
#define PARSE_FLAGS (JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL)

/* What Kubernetes calls the container that holds a pod's namespaces. */
#define SANDBOX "POD"
#define CONTAINERD_TASKS "io.containerd.runtime.v2.task"

typedef struct {
    const char *id;
    FileOwner owner;
    ContainerName *found;
} ContainerSearch;

/* Below the user's home, if the search is a user's. */
#define SEARCHED_FILE(search, format, ...)                                                                             \
    runtime_file_at(&(search)->owner, (search)->owner.home ? xasprintf("%s" format, (search)->owner.home, __VA_ARGS__) \
                                                           : sysroot_path(format, __VA_ARGS__))

/* The value that the text starts with. */
static json_t *parse_leading(const char *text)
{
    return json_loadb(text, strnlen(text, MAX_OBJECT_BYTES), PARSE_FLAGS, NULL);
}

static json_t *load(RuntimeFile *file)
{
    SCOPED(free) char *text = runtime_file_read(file);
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

/* For a name that its runtime lets users change. It takes the file over if it returns true. */
static bool found_in_file(const ContainerSearch *search, const char *container, RuntimeFile *file, bool is_list)
{
    if (!is_name(container))
        return false;
    free(EXCHANGE(search->found->container, text_printable(container)));
    search->found->source = (NameSource){*file, is_list};
    *file = (RuntimeFile){0};
    return true;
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

static bool search_bundle(const ContainerSearch *search, RuntimeFile *file)
{
    SCOPED(json_decref) json_t *config = load(file);
    return found_in_labels(search, json_object_get(config, "annotations"));
}

static bool search_docker(const ContainerSearch *search, const char *root)
{
    SCOPED(runtime_file_done)
    RuntimeFile file = SEARCHED_FILE(search, "%s/containers/%s/config.v2.json", root, search->id);
    SCOPED(json_decref) json_t *config = load(&file);
    const json_t *labels = json_object_get(json_object_get(config, "Config"), "Labels");
    if (found_in_labels(search, labels))
        return true;
    const char *name = json_get_string(config, "Name");
    const char *allocation = json_get_string(labels, "com.hashicorp.nomad.alloc_id");
    if (!name || !found_in_file(search, name + (*name == '/'), &file, /* is_list */ false))
        return false;
    search->found->allocation = is_name(allocation) ? text_printable(allocation) : NULL;
    return true;
}

static bool search_moved_docker(const ContainerSearch *search, const char *settings_path)
{
    SCOPED(runtime_file_done) RuntimeFile file = SEARCHED_FILE(search, "%s", settings_path);
    SCOPED(json_decref) json_t *settings = load(&file);
    const char *root = json_get_string(settings, "data-root");
    return root && *root == '/' && search_docker(search, root);
}

/* The bundle keeps the name that a container started with. nerdctl has the present one beside the container's hosts
 * file, in a folder for each containerd. That folder is there before the cgroup, but the name comes after it. */
static void search_nerdctl(const ContainerSearch *search, const char *namespace)
{
    SCOPED(strings_done) Strings stores = {0};
    sysroot_list(&stores, "/var/lib/nerdctl");
    for (size_t i = 0; i < stores.count && !search->found->source.file.path; i++) {
        SCOPED(runtime_file_done)
        RuntimeFile file = SEARCHED_FILE(search, "/var/lib/nerdctl/%s/etchosts/%s/%s/meta.json", stores.items[i],
                                         namespace, search->id);
        SCOPED(close) int folder = runtime_file_find_folder(&file);
        SCOPED(json_decref) json_t *meta = load(&file);
        if (folder >= 0)
            found_in_file(search, json_get_string(meta, "Name") ?: search->found->container, &file,
                          /* is_list */ false);
    }
}

static bool search_containerd(const ContainerSearch *search, const char *state)
{
    SCOPED(strings_done) Strings namespaces = {0};
    sysroot_list(&namespaces, "%s/" CONTAINERD_TASKS, state);
    ARRAY_FOREACH (namespace, namespaces) {
        SCOPED(runtime_file_done)
        RuntimeFile file =
            SEARCHED_FILE(search, "%s/" CONTAINERD_TASKS "/%s/%s/config.json", state, *namespace, search->id);
        if (!search_bundle(search, &file))
            continue;
        if (!search->found->pod)
            search_nerdctl(search, *namespace);
        return true;
    }
    return false;
}

static const char *name_in_entry(const json_t *entry)
{
    return json_string_value(json_array_get(json_object_get(entry, "names"), 0));
}

/* The list holds every container, so only the object around the first mention of this one is parsed. */
static bool search_container_list(const ContainerSearch *search, const char *folder, const char *list)
{
    SCOPED(runtime_file_done) RuntimeFile file = SEARCHED_FILE(search, "%s/%s", folder, list);
    SCOPED(free) char *text = runtime_file_read(&file);
    SCOPED(free) char *quoted = xasprintf("\"%s\"", search->id);
    const char *mention = text ? strstr(text, quoted) : NULL;
    const char *start = mention ? memrchr(text, '{', mention - text) : NULL;
    SCOPED(json_decref) json_t *entry = start ? parse_leading(start) : NULL;
    return text_equal(json_get_string(entry, "id"), search->id) &&
           found_in_file(search, name_in_entry(entry), &file, /* is_list */ true);
}

/* It parses one entry at a time, so that no file can take much memory. */
json_t *container_list_read(RuntimeFile *list)
{
    json_t *names = json_object();
    SCOPED(free) char *text = runtime_file_read(list);
    const char *end = text ? text + strlen(text) : NULL;
    for (const char *start = text ? strchr(text, '{') : NULL; start;) {
        json_error_t parsed;
        SCOPED(json_decref) json_t *entry = json_loadb(start, MIN(end - start, MAX_OBJECT_BYTES), PARSE_FLAGS, &parsed);
        const char *id = json_get_string(entry, "id"), *name = name_in_entry(entry);
        if (!id)
            break;
        SCOPED(free) char *printable = is_name(name) ? text_printable(name) : NULL;
        if (printable)
            json_object_set_new(names, id, json_string(printable));
        start = strchr(start + parsed.position, '{');
    }
    return names;
}

/* The storage library of Podman and CRI-O has a folder for each driver. */
static bool search_storage(const ContainerSearch *search, const char *root)
{
    static const char *const drivers[] = {"overlay", "btrfs", "zfs", "vfs"};
    for (size_t i = 0; i < LENGTH_OF(drivers); i++) {
        SCOPED(free) char *folder = xasprintf("%s/%s-containers", root, drivers[i]);
        SCOPED(runtime_file_done)
        RuntimeFile bundle = SEARCHED_FILE(search, "%s/%s/userdata/config.json", folder, search->id);
        if (search_bundle(search, &bundle) || search_container_list(search, folder, "containers.json") ||
            search_container_list(search, folder, "volatile-containers.json"))
            return true;
    }
    return false;
}

/* Only Podman's database has the names of pods. It is SQLite's or Bolt's, and both keep a pod's JSON as it is, with
 * these two members first. Searching the bytes takes no lock, and gives no library a file of a user's making. A pod
 * cannot be renamed, so a stale page does no harm. */
static bool search_podman_database(const ContainerSearch *search, const char *path)
{
    SCOPED(runtime_file_done) RuntimeFile file = SEARCHED_FILE(search, "%s", path);
    SCOPED(close) int fd = runtime_file_open(&file);
    if (fd < 0)
        return false;
    SCOPED(free) char *start = xasprintf("{\"id\":\"%s\",\"name\":", search->id);
    size_t overlap = strlen(start) + MAX_NAME_BYTES + strlen("\"\"");
    SCOPED(free) char *bytes = xcalloc(DATABASE_READ_BYTES + overlap + 1, 1);
    for (off_t offset = 0; offset < MIN(file.size, MAX_DATABASE_BYTES); offset += DATABASE_READ_BYTES) {
        ssize_t size = pread(fd, bytes, DATABASE_READ_BYTES + overlap, offset);
        if (size <= 0)
            break;
        bytes[size] = '\0';
        const char *mention = memmem(bytes, size, start, strlen(start));
        SCOPED(json_decref) json_t *name = mention ? parse_leading(mention + strlen(start)) : NULL;
        if (found_container(search, json_string_value(name)))
            return true;
    }
    return false;
}

static bool search_podman_pods(const ContainerSearch *search, const char *root)
{
    SCOPED(free) char *sqlite = xasprintf("%s/db.sql", root), *bolt = xasprintf("%s/libpod/bolt_state.db", root);
    return search_podman_database(search, sqlite) || search_podman_database(search, bolt);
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

typedef struct {
    bool (*search)(const ContainerSearch *search, const char *place);
    const char *place;
    bool rootless; /* The place is below a user's home. */
} SearchPlace;

static bool search_places(const SearchPlace *places, const char *id, uid_t user, ContainerName *ret)
{
    *ret = (ContainerName){0};
    SCOPED(file_owner_done) FileOwner owner = {0};
    bool may_search = file_owner_find(user, &owner);
    if (!may_search)
        return false;
    ContainerSearch search = {.id = id, .owner = owner, .found = ret};
    int64_t began_ns = clock_ns(CLOCK_MONOTONIC);
    bool found = false;
    for (const SearchPlace *at = places; at->search && !found; at++)
        if (at->rootless == (user != 0))
            found = at->search(&search, at->place);
    file_owner_charge(user, began_ns);
    return found;
}

bool container_name_find(const char *id, uid_t user, ContainerName *ret)
{
    static const SearchPlace places[] = {
        {search_moved_docker, .place = "/etc/docker/daemon.json"},
        {search_docker, .place = "/var/lib/docker"},
        {search_docker, .place = "/var/snap/docker/common/var-lib-docker"},
        {search_containerd, .place = "/run/containerd"},
        {search_containerd, .place = "/run/k3s/containerd"},
        {search_containerd, .place = "/run/k0s/containerd"},
        {search_containerd, .place = "/var/snap/microk8s/common/run/containerd"},
        {search_storage, .place = "/run/containers/storage"},
        {search_kubelet_logs, .place = "/var/log/containers"},
        {search_storage, .place = "/var/lib/containers/storage"},
        {search_storage, .place = "/.local/share/containers/storage", .rootless = true},
        {search_docker, .place = "/.local/share/docker", .rootless = true},
        {0},
    };
    return search_places(places, id, user, ret);
}

bool podman_pod_name_find(const char *id, uid_t user, ContainerName *ret)
{
    static const SearchPlace places[] = {
        {search_podman_pods, .place = "/var/lib/containers/storage"},
        {search_podman_pods, .place = "/run/containers/storage"},
        {search_podman_pods, .place = "/.local/share/containers/storage", .rootless = true},
        {0},
    };
    return search_places(places, id, user, ret);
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
    free(name->allocation);
    runtime_file_done(&name->source.file);
    *name = (ContainerName){0};
}
