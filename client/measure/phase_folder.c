#include "client/measure/phase_folder.h"

#include <sys/inotify.h>

#include "lib/file.h"
#include "lib/log.h"
#include "lib/number.h"
#include "lib/text.h"

/* A file counts once it is closed, and not when it is created, since a pid may yet be written to it. */
#define APPEARS (IN_CLOSE_WRITE | IN_MOVED_TO)
#define VANISHES (IN_DELETE | IN_MOVED_FROM)

int phase_folder_open(const char *path, Client *client, PhaseFolder *ret, Error *error)
{
    *ret = (PhaseFolder){.path = path, .fd = -1, .client = client};
    if (!path)
        return 0;
    ret->fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    int r = ret->fd;
    if (r >= 0)
        r = directory_create(path, 0777);
    if (r >= 0)
        r = inotify_add_watch(ret->fd, path, APPEARS | VANISHES | IN_ONLYDIR);
    if (r < 0)
        return error_set(error, -errno, "cannot watch %s for phases: %m", path);
    return 0;
}

void phase_folder_done(PhaseFolder *folder)
{
    close_scoped(&folder->fd);
    strings_done(&folder->plain);
    strings_done(&folder->narrowed);
}

/* A phase that fails must not end the command, which is running. */
static void call_or_warn(const PhaseFolder *folder, const char *name, const char *method, json_t *parameters)
{
    Error error;
    int r = client_call(folder->client, method, parameters, NULL, &error);
    if (r < 0)
        log_warning("phase '%s': %s", name, error.message);
}

static void enter_newest(const PhaseFolder *folder, const char *changed)
{
    const char *newest = folder->plain.count > 0 ? folder->plain.items[folder->plain.count - 1] : NULL;
    call_or_warn(folder, changed, "SetPhase",
                 json_pack("{ss so}", "session", folder->session, "label", json_text(newest)));
}

static void remove_name(Strings *names, const char *name)
{
    ARRAY_FOREACH (item, *names) {
        if (text_equal(*item, name)) {
            free(*item);
            ARRAY_REMOVE_AT(*names, item);
            return;
        }
    }
}

static void end_phase(PhaseFolder *folder, const char *name)
{
    if (strings_contain(&folder->narrowed, name)) {
        remove_name(&folder->narrowed, name);
        call_or_warn(folder, name, "EndSidePhase", json_pack("{so}", "label", json_text(name)));
    }
    if (strings_contain(&folder->plain, name)) {
        remove_name(&folder->plain, name);
        enter_newest(folder, name);
    }
}

/* 0 if it names none. */
static int64_t read_pid(const PhaseFolder *folder, const char *name)
{
    SCOPED(free) char *path = xasprintf("%s/%s", folder->path, name), *text = NULL;
    int64_t pid = 0;
    int r = file_read(AT_FDCWD, path, &text);
    if (r != 0 || !*text)
        return 0;
    r = number_parse(text_after(text, UTF8_MARK) ?: text, 1, INT32_MAX, &pid, NULL);
    if (r < 0)
        log_warning("%s holds '%.40s', which is not a pid, so the phase covers the whole command", path, text);
    return pid;
}

static void begin_phase(PhaseFolder *folder, const char *name)
{
    int64_t pid = read_pid(folder, name);
    if (pid == 0 && strings_contain(&folder->plain, name))
        return;
    end_phase(folder, name);
    strings_add(pid > 0 ? &folder->narrowed : &folder->plain, name);
    if (pid > 0)
        call_or_warn(folder, name, "BeginSidePhase",
                     json_pack("{so sI}", "label", json_text(name), "pid", (json_int_t)pid));
    else
        enter_newest(folder, name);
}

static void apply_change(PhaseFolder *folder, const struct inotify_event *change)
{
    if (change->mask & IN_Q_OVERFLOW)
        log_warning("files came and went in %s too fast, so some phases are missing", folder->path);
    else if (change->len == 0 || change->name[0] == '.')
        return;
    else if (change->mask & APPEARS)
        begin_phase(folder, change->name);
    else
        end_phase(folder, change->name);
}

/* Without `act`, it only discards them. */
static void read_changes(PhaseFolder *folder, bool act)
{
    char buffer[4096] __attribute__((aligned(__alignof__(struct inotify_event))));
    while (folder->path) {
        ssize_t got = read(folder->fd, buffer, sizeof(buffer));
        if (got <= 0)
            return;
        for (const char *next = buffer; act && next < buffer + got;) {
            const struct inotify_event *change = (const void *)next;
            next += sizeof(*change) + change->len;
            apply_change(folder, change);
        }
    }
}

void phase_folder_follow(PhaseFolder *folder)
{
    read_changes(folder, /* act */ true);
}

void phase_folder_start(PhaseFolder *folder, const char *session)
{
    read_changes(folder, /* act */ false);
    folder->session = session;
    strings_done(&folder->plain);
    strings_done(&folder->narrowed);
    SCOPED(strings_done) Strings names = {0};
    if (folder->path)
        directory_list(folder->path, &names);
    ARRAY_FOREACH (name, names)
        begin_phase(folder, *name);
}
