#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>

#include "daemon/daemon.h"
#include "daemon/settings.h"
#include "host/host.h"
#include "host/sysroot.h"
#include "host/tsc.h"
#include "host/tunables.h"
#include "lib/arguments.h"
#include "lib/environment.h"
#include "lib/log.h"

#define DEFAULT_DB "/var/lib/pmud/pmud.db"
#define DEFAULT_RUNTIME_DIR "/run/pmud"

static const Option pmud_options[] = {
    {"config", 0, OPTION_TEXT, "FILE", "The configuration (default " DEFAULT_CONFIG ")"},
    {"socket", 0, OPTION_TEXT, "PATH", "Listen here, unless systemd passes a socket (default " DEFAULT_SOCKET ")"},
    {"db", 0, OPTION_TEXT, "FILE", "The store (default " DEFAULT_DB ")"},
    {"runtime-dir", 0, OPTION_TEXT, "DIR", "Where old tunables and names are kept (default " DEFAULT_RUNTIME_DIR ")"},
    {"listen", 0, OPTION_TEXT, "[ADDR:]PORT", "Serve /metrics for Prometheus; a bare port binds loopback"},
    {"log-level", 0, OPTION_TEXT, "LEVEL", "error, warning, info (the default), or debug, which explains decisions"},
    {"sysroot", 0, OPTION_TEXT, "DIR", "Read /sys and /proc below this folder; in a container, the host's root"},
    {"hostname", 0, OPTION_TEXT, "NAME", "What sessions call this machine (default its host name)"},
    {"cpuid", 0, OPTION_TEXT, "KEY", "Use the tables of this CPU, such as GenuineIntel-6-8F-4"},
    {"event-dir", 0, OPTION_TEXT, "DIR", "The kernel's pmu-events/arch tree"},
    {"check-config", 0, OPTION_FLAG, NULL, "Check the configuration, and exit"},
    {"restore-tunables", 0, OPTION_FLAG, NULL, "Put back the tunables that a killed pmud left changed, and exit"},
    {"help", 'h', OPTION_FLAG, NULL, "Show this help"},
    {"version", 0, OPTION_FLAG, NULL, "Show the version"},
    /* For a private pmud, which is handed a listening socket by number, and ends with its standard input. */
    {.name = "private", .type = OPTION_NUMBER},
    {.name = "or-scratch"},
    {.name = "scratch"},
    {.name = "read-only"},
    {0},
};

static const Option *const option_lists[] = {pmud_options, NULL};

static int restore_tunables(const char *runtime_dir, Error *error)
{
    SCOPED(tunables_free) Tunables *tunables = tunables_new(runtime_dir);
    int r = tunables_recover(tunables, error);
    if (r != -EBUSY)
        return r;
    log_info("%s, and will restore them itself", error->message);
    return 0;
}

static void prepare_process(void)
{
    tsc_start_measuring();
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* The store then sees a failed write, as on a full disk. */
    /* Each arena keeps what it once held, and most of pmud's threads are idle or brief. */
    mallopt(M_ARENA_MAX, 2);
    /* By default glibc raises both thresholds to the largest block ever freed. Freed memory would then stay in the
     * process, since malloc_trim() does not shrink the top of a second arena. */
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
    mallopt(M_TRIM_THRESHOLD, 512 << 10);
    struct rlimit descriptors;
    if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0) {
        descriptors.rlim_cur = descriptors.rlim_max;
        setrlimit(RLIMIT_NOFILE, &descriptors);
    }
}

/* Returns a priority, or 0 to leave it to pmud.conf. */
static int choose_log_level(const json_t *given, bool is_private, Error *error)
{
    const char *flag = json_get_string(given, "log-level"), *variable = environment_get("PMUD_LOG_LEVEL");
    if (flag)
        return log_parse_level(flag, error);
    if (!variable)
        return is_private ? LOG_ERR : 0; /* pmuctl shows a private pmud's notes itself. */
    int level = log_parse_level(variable, error);
    return level < 0 ? error_prefix(error, "PMUD_LOG_LEVEL: ") : level;
}

static int run(int argc, char **argv, json_t *given, Error *error)
{
    int first_argument = arguments_parse(argc, argv, option_lists, /* stop_early */ false, given, error);
    if (first_argument < 0)
        return first_argument;
    if (first_argument < argc)
        return error_set(error, ERROR_USAGE, "pmud takes no argument '%s'; commands go to pmuctl",
                         argv[first_argument]);
    if (json_get_bool(given, "help")) {
        puts("Usage: pmud [OPTION]...\nRecord performance counters and pressure. It stays in the foreground.\n");
        arguments_print_help(option_lists, stdout);
        return 0;
    }
    if (json_get_bool(given, "version"))
        return puts("pmud " PACKAGE_VERSION) < 0 ? -EIO : 0;

    bool is_private = json_object_get(given, "private");
    int log_level = choose_log_level(given, is_private, error);
    if (log_level < 0)
        return log_level;
    if (log_level > 0)
        log_set_threshold(log_level);
    DaemonOptions options = {
        .config = json_get_string(given, "config"),
        .socket = json_get_string(given, "socket") ?: DEFAULT_SOCKET,
        .db = json_get_string(given, "db") ?: (is_private ? NULL : DEFAULT_DB),
        .runtime_dir = json_get_string(given, "runtime-dir") ?: DEFAULT_RUNTIME_DIR,
        .cpuid = json_get_string(given, "cpuid"),
        .event_dir = json_get_string(given, "event-dir"),
        .listen = json_get_string(given, "listen"),
        .log_level = log_level,
        .is_private = is_private,
        .private_socket = json_get_integer(given, "private"),
        .scratch = is_private && json_get_bool(given, "scratch"),
        .or_scratch = is_private && json_get_bool(given, "or-scratch"),
        .read_only = is_private && json_get_bool(given, "read-only"),
    };
    sysroot_set(json_get_string(given, "sysroot") ?: "");
    int r = sysroot_check(error);
    if (r < 0)
        return r;
    host_set_name(json_get_string(given, "hostname"));
    prepare_process();

    if (json_get_bool(given, "restore-tunables"))
        return restore_tunables(options.runtime_dir, error);
    if (json_get_bool(given, "check-config"))
        return daemon_check_config(&options, error);
    return daemon_run(&options, error);
}

int main(int argc, char **argv)
{
    Error error = {0};
    SCOPED(json_decref) json_t *given = json_object();
    int r = run(argc, argv, given, &error);
    if (r >= 0)
        return 0;
    log_error("%s", error.message);
    return error_exit_status(r);
}
