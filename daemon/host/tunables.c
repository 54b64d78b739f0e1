#include "host/tunables.h"

#include <sys/file.h>

#include "host/sysroot.h"
#include "lib/file.h"
#include "lib/log.h"
#include "lib/text.h"

#define WATCHDOG_FILE "/proc/sys/kernel/nmi_watchdog"
#define MUX_FILE PMU_DIRECTORY "/%s/perf_event_mux_interval_ms"

/* The kernel's own ENOTSUPP, which libc has no name or text for. */
#define KERNEL_ENOTSUPP 524

typedef struct {
    const void *holder;
    int value;
} Lease;

typedef struct {
    char *path;
    int original;
    int ours;     /* What it should read now. */
    int previous; /* What it still reads if pmud dies between saving and writing. */
    ARRAY(Lease) leases;
} Tunable;

struct Tunables {
    pthread_mutex_t lock;
    char *directory, *saved_path;
    int lock_fd;           /* Held while any is leased. */
    ARRAY(Tunable) leased; /* With those that could not be put back yet. */
};

Tunables *tunables_new(const char *runtime_dir)
{
    Tunables *tunables = xcalloc(1, sizeof(*tunables));
    pthread_mutex_init(&tunables->lock, NULL);
    tunables->directory = xstrdup(runtime_dir);
    tunables->saved_path = xasprintf("%s/tunables.json", runtime_dir);
    tunables->lock_fd = -1;
    return tunables;
}

static void tunable_done(Tunable *tunable)
{
    free(tunable->path);
    free(tunable->leases.items);
}

void tunables_free(Tunables *tunables)
{
    if (!tunables)
        return;
    close_scoped(&tunables->lock_fd);
    ARRAY_FOREACH (tunable, tunables->leased)
        tunable_done(tunable);
    free(tunables->leased.items);
    free(tunables->directory);
    free(tunables->saved_path);
    free(tunables);
}

/* The value, or a negative errno. */
static int read_value(const char *path)
{
    SCOPED(free) char *text = NULL;
    int r = file_read(AT_FDCWD, path, &text);
    return r < 0 ? r : (int)strtol(text, NULL, 10);
}

static int write_value(const char *path, int value, Error *error)
{
    SCOPED(free) char *text = xasprintf("%d\n", value);
    int r = file_write(path, text);
    if (r < 0)
        return error_set(error, r, "cannot write %s: %s", path,
                         r == -KERNEL_ENOTSUPP ? "this kernel does not support it" : strerror(-r));
    int effective = read_value(path);
    if (effective >= 0 && effective != value)
        return error_set(error, -EIO, "%s reads %d after a write of %d", path, effective, value);
    log_info("set %s to %d", path, value);
    return 0;
}

static int read_error(const char *path, int code, Error *error)
{
    return error_set(error, code, "cannot read %s: %s", path, strerror(-code));
}

/* Writes the original value back, unless another program has changed the tunable since we did. */
static int restore(const Tunable *tunable, Error *error)
{
    int current = read_value(tunable->path);
    if (current < 0 && current != -ENOENT)
        return read_error(tunable->path, current, error);
    if (current == tunable->original)
        return 0;
    if (current != tunable->ours && current != tunable->previous) {
        log_debug("%s is not restored to %d: another program has changed or removed it", tunable->path,
                  tunable->original);
        return 0;
    }
    return write_value(tunable->path, tunable->original, error);
}

static json_t *describe_changes(const Tunables *tunables)
{
    json_t *changes = json_array();
    ARRAY_FOREACH (tunable, tunables->leased)
        if (tunable->ours != tunable->original || tunable->previous != tunable->original)
            json_array_append_new(changes,
                                  json_pack("{so si si si}", "path", json_text(tunable->path), "original",
                                            tunable->original, "value", tunable->ours, "previous", tunable->previous));
    return changes;
}

static int save(const Tunables *tunables, Error *error)
{
    SCOPED(json_decref) json_t *changes = describe_changes(tunables);
    if (json_array_size(changes) == 0) {
        unlink(tunables->saved_path);
        return 0;
    }
    SCOPED(free) char *text = json_dumps(changes, JSON_INDENT(2));
    int r = file_replace(tunables->saved_path, text);
    return r < 0 ? error_set(error, r, "cannot save the old value in %s: %m", tunables->saved_path) : 0;
}

static int restore_saved(const Tunables *tunables, Error *error)
{
    if (access(tunables->saved_path, F_OK) < 0)
        return 0;
    json_error_t cause;
    SCOPED(json_decref) json_t *changes = json_load_file(tunables->saved_path, 0, &cause);
    if (!changes)
        return error_set(error, -EBADMSG, "cannot read %s: %s; check the tunables by hand and remove it",
                         tunables->saved_path, cause.text);
    int result = 0;
    for (size_t i = 0; i < json_array_size(changes); i++) {
        Tunable tunable = {0};
        int r = json_read(json_array_get(changes, i), error, "{ss si si si}", "path", &tunable.path, "original",
                          &tunable.original, "value", &tunable.ours, "previous", &tunable.previous);
        if (r == 0)
            r = restore(&tunable, error);
        if (r < 0)
            result = r;
    }
    if (result == 0)
        unlink(tunables->saved_path);
    return result;
}

static int take_ownership(Tunables *tunables, Error *error)
{
    ASSERT_LOCKED(&tunables->lock);
    if (tunables->lock_fd >= 0)
        return 0;
    SCOPED(free) char *path = xasprintf("%s/tunables.lock", tunables->directory);
    directory_create(tunables->directory, 0755);
    SCOPED(close) int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd < 0)
        return error_set(error, -errno, "cannot open %s: %m", path);
    if (flock(fd, LOCK_EX | LOCK_NB) < 0)
        return error_set(error, -EBUSY, "another pmud holds the tunables (%s)", path);
    int r = restore_saved(tunables, error);
    if (r == 0)
        tunables->lock_fd = STEAL_FD(fd);
    return r;
}

/* Brings one tunable to the lowest leased value. */
static int apply(Tunables *tunables, Tunable *tunable, Error *error)
{
    ASSERT_LOCKED(&tunables->lock);
    assert(tunable->leases.count > 0 && tunables->lock_fd >= 0);
    int wanted = INT_MAX;
    ARRAY_FOREACH (lease, tunable->leases)
        wanted = MIN(wanted, lease->value);
    log_debug("%s is leased at %d, the lowest of %zu leases; it was %d before pmud", tunable->path, wanted,
              tunable->leases.count, tunable->original);
    if (wanted == tunable->ours)
        return 0;

    tunable->ours = wanted;
    int r = save(tunables, error);
    if (r == 0)
        r = write_value(tunable->path, wanted, error);
    tunable->ours = tunable->previous = r < 0 ? tunable->previous : wanted;
    save(tunables, NULL);
    return r;
}

/* Restores and forgets whatever has no lease left, and gives the lock up with the last one. What cannot be restored is
 * kept, here and on disk, to be tried again. */
static void drop_unleased(Tunables *tunables)
{
    ASSERT_LOCKED(&tunables->lock);
    for (size_t i = tunables->leased.count; i-- > 0;) {
        Tunable *tunable = &tunables->leased.items[i];
        if (tunable->leases.count > 0)
            continue;
        Error error;
        if (restore(tunable, &error) < 0) {
            log_error("%s", error.message);
            continue;
        }
        tunable_done(tunable);
        *tunable = tunables->leased.items[--tunables->leased.count];
    }
    if (tunables->lock_fd >= 0)
        save(tunables, NULL);
    if (tunables->leased.count == 0 && tunables->lock_fd >= 0)
        close(STEAL_FD(tunables->lock_fd));
}

static Tunable *find_or_add(Tunables *tunables, const char *path, int value)
{
    ASSERT_LOCKED(&tunables->lock);
    ARRAY_FOREACH (tunable, tunables->leased)
        if (text_equal(tunable->path, path))
            return tunable;
    return ARRAY_PUSH(tunables->leased,
                      (Tunable){.path = xstrdup(path), .original = value, .ours = value, .previous = value});
}

static int add_lease(Tunables *tunables, const char *path, Lease lease, bool may_raise, Error *error)
{
    LOCK_SCOPE(&tunables->lock);
    int r = take_ownership(tunables, error);
    if (r < 0)
        return r;
    int current = read_value(path);
    if (current < 0) {
        drop_unleased(tunables);
        return read_error(path, current, error);
    }
    Tunable *tunable = find_or_add(tunables, path, current);
    if (!may_raise)
        lease.value = MIN(lease.value, tunable->original);
    ARRAY_PUSH(tunable->leases, lease);
    r = apply(tunables, tunable, error);
    if (r < 0) {
        tunable->leases.count--;
        drop_unleased(tunables);
    }
    return r;
}

int tunables_lease_watchdog_off(Tunables *tunables, const void *holder, Error *error)
{
    SCOPED(free) char *path = sysroot_path(WATCHDOG_FILE);
    if (read_value(path) == -ENOENT)
        return 0; /* This kernel has no such watchdog. */
    return add_lease(tunables, path, (Lease){.holder = holder, .value = 0}, /* may_raise */ false, error);
}

int tunables_lease_mux(Tunables *tunables, const void *holder, const char *pmu, int milliseconds, bool may_lengthen,
                       Error *error)
{
    SCOPED(free) char *path = sysroot_path(MUX_FILE, pmu);
    int current = read_value(path);
    if (current < 0)
        return read_error(path, current, error);
    /* The kernel refuses a write of 0, so it could not be restored. Such a PMU uses another's timer, or needs none. */
    if (current == 0)
        return 0;
    return add_lease(tunables, path, (Lease){.holder = holder, .value = milliseconds}, may_lengthen, error);
}

void tunables_release(Tunables *tunables, const void *holder)
{
    LOCK_SCOPE(&tunables->lock);
    ARRAY_FOREACH (tunable, tunables->leased) {
        for (size_t i = tunable->leases.count; i-- > 0;)
            if (tunable->leases.items[i].holder == holder)
                tunable->leases.items[i] = tunable->leases.items[--tunable->leases.count];
        Error error;
        if (tunable->leases.count > 0 && apply(tunables, tunable, &error) < 0)
            log_error("%s", error.message);
    }
    drop_unleased(tunables);
}

int tunables_recover(Tunables *tunables, Error *error)
{
    LOCK_SCOPE(&tunables->lock);
    if (access(tunables->saved_path, F_OK) < 0)
        return 0;
    int r = take_ownership(tunables, error);
    drop_unleased(tunables);
    return r;
}

json_t *tunables_changed(Tunables *tunables)
{
    LOCK_SCOPE(&tunables->lock);
    json_t *changes = describe_changes(tunables);
    for (size_t i = 0; i < json_array_size(changes); i++)
        json_object_del(json_array_get(changes, i), "previous");
    return changes;
}

static json_t *integer_or_null(int64_t value)
{
    return value == INT64_MIN ? json_null() : json_integer(value);
}

json_t *tunables_describe(const PmuList *pmus)
{
    json_t *intervals = json_object();
    ARRAY_FOREACH (pmu, *pmus) {
        int64_t milliseconds = sysroot_read_number(0, MUX_FILE, pmu->name);
        if (milliseconds > 0)
            json_object_set_new(intervals, pmu->name, json_integer(milliseconds));
    }
    return json_pack("{so so so}", "nmi_watchdog", integer_or_null(sysroot_read_number(INT64_MIN, WATCHDOG_FILE)),
                     "perf_event_paranoid",
                     integer_or_null(sysroot_read_number(INT64_MIN, "/proc/sys/kernel/perf_event_paranoid")),
                     "mux_interval_ms", intervals);
}
