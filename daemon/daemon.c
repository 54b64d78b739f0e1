#include "daemon/daemon.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>

#include "api/prometheus/endpoint.h"
#include "api/server.h"
#include "api/socket.h"
#include "collect/task/command_line.h"
#include "daemon/notifier.h"
#include "daemon/settings.h"
#include "daemon/sharing.h"
#include "host/former_names.h"
#include "host/sysroot.h"
#include "lib/clock.h"
#include "lib/file.h"
#include "lib/log.h"
#include "lib/text.h"
#include "lib/thread.h"
#include "session/standing.h"

typedef struct {
    const DaemonOptions *options;
    Settings settings; /* As at the start. */
    DaemonContext context;

    char *scratch;         /* The folder of a store that is not to be kept. */
    StoreSharing *sharing; /* Only in a private pmud that writes. */
    int listener, signal_fd;
    const char *own_socket; /* To remove at the end; NULL if systemd or pmuctl made it. */
    struct event_base *loop;
    ARRAY(struct event *) watches;
    Server *server;
    Totals *totals;
    Endpoint *endpoint;
    Notifier notifier;

    /* A reload or a retry may open thousands of counters, so they have a thread, and the loop goes on serving. */
    pthread_t worker;
    bool has_worker;
    atomic_uint rounds_due;
    atomic_bool reload_due;
} Daemon;

static const char *config_path(const Daemon *daemon)
{
    return daemon->options->config ?: DEFAULT_CONFIG;
}

static int read_settings(const Daemon *daemon, Settings *ret, Error *error)
{
    const DaemonOptions *options = daemon->options;
    const char *capped_db = options->is_private ? NULL : options->db;
    return settings_read(config_path(daemon), /* optional */ !options->config, capped_db, ret, error);
}

static int check_standing(const Daemon *daemon, const Settings *settings, Error *error)
{
    const char *name;
    json_t *spec;
    json_object_foreach (settings->sessions, name, spec)
        if (standing_check(&daemon->context, name, spec, error) < 0)
            return error_prefix(error, "%s: [session %s]: ", config_path(daemon), name);
    return 0;
}

static int configure(Daemon *daemon, Error *error)
{
    const DaemonOptions *options = daemon->options;
    MetricCatalog *metrics = NULL;
    int r = read_settings(daemon, &daemon->settings, error);
    if (r == 0)
        r = metric_catalog_load(daemon->settings.metric_dir, &metrics, error);
    if (r < 0)
        return r;
    former_names_keep_in(options->runtime_dir);
    daemon->context = (DaemonContext){
        .cpuid = options->cpuid,
        .events = event_catalog_new(options->event_dir ?: daemon->settings.event_dir),
        .metrics = metrics,
        .tunables = tunables_new(options->runtime_dir),
        .memory = quotas_new_memory_budget(),
        .is_private = options->is_private,
    };
    return 0;
}

static void apply_log_level(const Daemon *daemon, const Settings *settings)
{
    log_set_threshold(daemon->options->log_level ?: settings->log_level);
}

static void reload(Daemon *daemon)
{
    Error error;
    SCOPED(settings_done) Settings settings = {0};
    int r = read_settings(daemon, &settings, &error);
    if (r == 0)
        r = check_standing(daemon, &settings, &error);
    if (r < 0) {
        SCOPED(free) char *problem = xasprintf("%s (the configuration stays as it was)", error.message);
        health_set(daemon->context.health, HEALTH_CONFIGURATION, problem);
        log_error("%s", problem);
        return;
    }
    apply_log_level(daemon, &settings);
    command_lines_allow(settings.command_lines);
    const Settings *first = &daemon->settings;
    bool unserved = settings.listen && !daemon->options->listen && !text_equal(settings.listen, first->listen);
    health_set(daemon->context.health, HEALTH_CONFIGURATION,
               unserved ? "/metrics is not served on its new address until pmud restarts" : NULL);
    if (!text_equal(settings.event_dir, first->event_dir) || !text_equal(settings.metric_dir, first->metric_dir) ||
        !text_equal(settings.listen, first->listen) || settings.max_series != first->max_series ||
        settings.serves_commands != first->serves_commands)
        log_warning("changes to event-dir, metric-dir and [prometheus] take effect when pmud restarts");
    store_set_retention(daemon->context.store, settings.retention);
    standing_apply(daemon->context.standing, settings.sessions);
    log_info("reloaded %s", config_path(daemon));
}

static void *run_worker(void *argument)
{
    Daemon *daemon = argument;
    for (unsigned rounds_left = 1; rounds_left > 0;) {
        bool reloads = atomic_exchange(&daemon->reload_due, false);
        if (reloads) {
            sd_notify(0, "RELOADING=1");
            reload(daemon);
            sd_notify(0, "READY=1");
        }
        standing_retry(daemon->context.standing);
        rounds_left = --daemon->rounds_due;
    }
    return NULL;
}

static void join_worker(Daemon *daemon)
{
    if (daemon->has_worker)
        pthread_join(daemon->worker, NULL);
    daemon->has_worker = false;
}

static void wake_worker(Daemon *daemon)
{
    unsigned rounds_before = daemon->rounds_due++;
    if (rounds_before > 0)
        return; /* The worker is running, and will do one more round. */
    join_worker(daemon);
    daemon->has_worker = thread_start(&daemon->worker, "reload", run_worker, daemon) == 0;
    if (!daemon->has_worker)
        run_worker(daemon);
}

static void request_reload(Daemon *daemon)
{
    daemon->reload_due = true;
    wake_worker(daemon);
}

static void on_signal(evutil_socket_t fd, short what, void *argument)
{
    (void)what;
    Daemon *daemon = argument;
    struct signalfd_siginfo info;
    if (read(fd, &info, sizeof(info)) != sizeof(info))
        return;
    if (info.ssi_signo == SIGHUP && !daemon->options->is_private)
        request_reload(daemon);
    else
        event_base_loopbreak(daemon->loop);
}

static void on_stdin_closed(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    Daemon *daemon = argument;
    event_del(event_base_get_running_event(daemon->loop));
    bool lingers = sharing_linger(daemon->sharing);
    if (!lingers)
        event_base_loopbreak(daemon->loop);
}

static void bring_up_endpoint(Daemon *daemon)
{
    if (!daemon->endpoint)
        return;
    Error error;
    int r = endpoint_listen(daemon->endpoint, &error);
    SCOPED(free)
    char *problem = r < 0 ? xasprintf("/metrics is not served: %s (pmud keeps trying)", error.message) : NULL;
    bool changed = health_set(daemon->context.health, HEALTH_ENDPOINT, problem);
    if (changed && problem)
        log_error("%s", problem);
    else if (changed)
        log_info("/metrics is served now");
}

static void on_check_due(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    Daemon *daemon = argument;
    bring_up_endpoint(daemon);
    if (daemon->rounds_due == 0 && standing_retry_is_due(daemon->context.standing))
        wake_worker(daemon);
    notifier_update(&daemon->notifier, daemon->context.health);
}

static void watch(Daemon *daemon, int fd, const struct timeval *period, event_callback_fn callback)
{
    struct event *event = event_new(daemon->loop, fd, EV_PERSIST | (fd >= 0 ? EV_READ : 0), callback, daemon);
    event_add(*ARRAY_PUSH(daemon->watches, event), period);
}

/* Before any thread starts, so that they all inherit the mask. */
static int open_loop(Daemon *daemon, Error *error)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    daemon->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    daemon->loop = event_base_new();
    if (daemon->signal_fd < 0 || !daemon->loop)
        return error_set(error, -errno, "cannot set up the event loop: %m");

    watch(daemon, daemon->signal_fd, NULL, on_signal);
    if (daemon->options->is_private)
        watch(daemon, STDIN_FILENO, NULL, on_stdin_closed);
    return 0;
}

static int open_store_at(Daemon *daemon, const char *path, Error *error)
{
    const DaemonOptions *options = daemon->options;
    if (!options->read_only && directory_create_for(path, options->is_private ? 0700 : 0755) < 0)
        return error_set(error, -errno, "cannot create the folder for %s: %m", path);
    StoreMode mode = options->read_only ? STORE_READ_ONLY : options->is_private ? STORE_PRIVATE : STORE_SERVICE;
    int r = store_open(path, mode, daemon->settings.retention, &daemon->context.store, error);
    if (r < 0)
        return r;
    SCOPED(free) char *pressure = sysroot_path("/proc/pressure");
    store_watch_pressure(daemon->context.store, pressure);
    return 0;
}

static int open_store(Daemon *daemon, Error *error)
{
    const DaemonOptions *options = daemon->options;
    int r = 0;
    if (options->db)
        r = open_store_at(daemon, options->db, error);
    /* A later command would take an older session of that store for this one. */
    bool has_older = options->db && access(options->db, F_OK) == 0;
    if (daemon->context.store || !(options->or_scratch || options->scratch) || has_older)
        return r;
    daemon->context.is_scratch = !options->scratch;
    if (!options->scratch)
        log_error("this session will not be kept: %s", r < 0 ? error->message : "there is no home folder for a store");
    SCOPED(free) char *folder = xasprintf("%s/pmud-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    if (!mkdtemp(folder))
        return error_set(error, -errno, "cannot create %s: %m", folder);
    daemon->scratch = STEAL(folder);
    SCOPED(free) char *path = xasprintf("%s/pmud.db", daemon->scratch);
    return open_store_at(daemon, path, error);
}

/* Returns 1 if another private pmud has done this one's work. */
static int share_store(Daemon *daemon, Error *error)
{
    const DaemonOptions *options = daemon->options;
    if (!options->is_private || !options->db || options->read_only)
        return 0;
    directory_create_for(options->db, 0700); /* open_store() reports a failure. */
    return sharing_join(options->db, options->private_socket, daemon->signal_fd, &daemon->sharing, error);
}

static void remove_scratch(const char *folder)
{
    SCOPED(strings_done) Strings names = {0};
    directory_list(folder, &names);
    ARRAY_FOREACH (name, names) {
        SCOPED(free) char *path = xasprintf("%s/%s", folder, *name);
        unlink(path);
    }
    rmdir(folder);
}

static int open_listener(Daemon *daemon, Error *error)
{
    const DaemonOptions *options = daemon->options;
    daemon->listener = options->is_private ? options->private_socket : socket_from_systemd(error);
    if (daemon->listener == -ENOENT) {
        daemon->listener = socket_listen(options->socket, error);
        daemon->own_socket = daemon->listener >= 0 ? options->socket : NULL;
    }
    return MIN(daemon->listener, 0);
}

static int open_endpoint(Daemon *daemon, Error *error)
{
    const char *address = daemon->options->listen ?: daemon->settings.listen;
    if (!address || daemon->options->is_private)
        return 0;
    daemon->totals = totals_new(daemon->settings.max_series, daemon->settings.serves_commands);
    daemon->context.observer = totals_observer(daemon->totals);
    return endpoint_new(daemon->loop, address, daemon->totals, &daemon->context, &daemon->endpoint, error);
}

/* Sessions are not checked first, as they are for a reload: an event may be missing only because its module is not
 * loaded yet, and that must not keep the other sessions from recording. */
static void start_service(Daemon *daemon)
{
    DaemonContext *context = &daemon->context;
    daemon->notifier = notifier_from_environment();
    context->health =
        health_new(context->sessions, context->standing, context->store, notifier_timeout_ns(&daemon->notifier));
    bring_up_endpoint(daemon);
    standing_apply(context->standing, daemon->settings.sessions);

    int64_t period_ns = notifier_period_ns(&daemon->notifier);
    watch(daemon, -1, &(struct timeval){.tv_sec = period_ns / NS_PER_S, .tv_usec = period_ns % NS_PER_S / NS_PER_US},
          on_check_due);
    notifier_update(&daemon->notifier, context->health);
    log_info("pmud %s is ready", PACKAGE_VERSION);
    sd_notify(0, "READY=1");
}

static void serve(Daemon *daemon)
{
    log_start_thread();
    DaemonContext *context = &daemon->context;
    context->started_ns = clock_ns(CLOCK_MONOTONIC);
    context->sessions = sessions_new(context);
    context->standing = standing_new(context->sessions, context->store);
    bool is_service = !context->is_private;
    daemon->server = server_new(daemon->loop, STEAL_FD(daemon->listener), &daemon->context, is_service);
    if (is_service)
        start_service(daemon);
    sharing_serve(daemon->sharing, daemon->loop, daemon->server);
    event_base_dispatch(daemon->loop);
    sharing_stop(daemon->sharing);
    if (is_service)
        sd_notify(0, "STOPPING=1");
}

static void daemon_done(Daemon *daemon)
{
    if (daemon->own_socket)
        unlink(daemon->own_socket);
    join_worker(daemon);
    /* Sessions end first, so that whoever follows one gets its last reading. */
    if (daemon->context.sessions)
        sessions_shut_down(daemon->context.sessions);
    server_free(daemon->server);
    health_free(daemon->context.health);
    notifier_done(&daemon->notifier);
    standing_free(daemon->context.standing);
    sessions_free(daemon->context.sessions);
    endpoint_free(daemon->endpoint);
    totals_free(daemon->totals);
    if (daemon->context.store)
        store_close(daemon->context.store);
    sharing_free(daemon->sharing);
    if (daemon->scratch)
        remove_scratch(daemon->scratch);
    free(daemon->scratch);
    memory_budget_free(daemon->context.memory);
    tunables_free(daemon->context.tunables);
    if (daemon->context.events)
        event_catalog_free(daemon->context.events);
    if (daemon->context.metrics)
        metric_catalog_free(daemon->context.metrics);
    settings_done(&daemon->settings);

    ARRAY_FOREACH (event, daemon->watches)
        event_free(*event);
    free(daemon->watches.items);
    if (daemon->loop)
        event_base_free(daemon->loop);
    close_scoped(&daemon->signal_fd);
    close_scoped(&daemon->listener);
    log_stop_thread();
}

DEFINE_SCOPED_VALUE(Daemon, daemon_done)

int daemon_run(const DaemonOptions *options, Error *error)
{
    SCOPED(daemon_done) Daemon daemon = {.options = options, .listener = -1, .signal_fd = -1};
    int r = open_loop(&daemon, error);
    if (r == 0)
        r = share_store(&daemon, error);
    if (r == 0)
        r = configure(&daemon, error);
    if (r != 0)
        return MIN(r, 0);
    apply_log_level(&daemon, &daemon.settings);
    command_lines_allow(daemon.settings.command_lines);
    /* This comes before anything that may fail, so that every start restores the tunables that a killed pmud left
     * changed. */
    Error trouble;
    if (!options->is_private)
        r = tunables_recover(daemon.context.tunables, &trouble);
    if (r < 0)
        log_warning("%s", trouble.message);
    r = open_store(&daemon, error);
    if (r == 0)
        r = open_endpoint(&daemon, error);
    if (r == 0)
        r = open_listener(&daemon, error);
    if (r == 0)
        serve(&daemon);
    return r;
}

int daemon_check_config(const DaemonOptions *options, Error *error)
{
    SCOPED(daemon_done) Daemon daemon = {.options = options, .listener = -1, .signal_fd = -1};
    int r = configure(&daemon, error);
    if (r < 0)
        return r;
    return check_standing(&daemon, &daemon.settings, error);
}
