#include "daemon/settings.h"

#include <ctype.h>
#include <ini.h>

#include "api/prometheus/endpoint.h"
#include "lib/duration.h"
#include "lib/log.h"
#include "lib/nearest.h"
#include "lib/number.h"
#include "lib/text.h"
#include "proto/spec.h"
#include "session/spec.h"
#include "store/file_lock.h"

#define MAX_LINE_BYTES 16384
#define DEFAULT_MAX_SERIES 50000
#define MIN_RETENTION_NS (5 * NS_PER_S)
#define SMALL_STORE_BYTES (100 << 20)
/* A mistyped unit, such as MiB for GiB, is a factor of a thousand. */
#define MAX_SHRINK_FACTOR 100
#define NO_BREAK_SPACE "\xc2\xa0"

static const Option daemon_options[] = {
    {.name = "event-dir", .type = OPTION_TEXT},
    {.name = "metric-dir", .type = OPTION_TEXT},
    {.name = "log-level", .type = OPTION_TEXT},
    {.name = "command-lines", .type = OPTION_FLAG},
    {0},
};

static const Option store_options[] = {
    {.name = "keep-full", .type = OPTION_LONG_DURATION},
    {.name = "keep-rollups", .type = OPTION_LONG_DURATION},
    {.name = "max-size", .type = OPTION_SIZE},
    {0},
};

static const Option prometheus_options[] = {
    {.name = "listen", .type = OPTION_TEXT},
    {.name = "max-series", .type = OPTION_NUMBER},
    {.name = "commands", .type = OPTION_FLAG},
    {0},
};

static const char *const section_names[] = {"daemon", "store", "prometheus", "session", NULL};
static const Option *const section_options[] = {daemon_options, store_options, prometheus_options, spec_options};

typedef struct {
    FILE *file;
    int line;
    int full_line, rollups_line; /* Where keep-full and keep-rollups are set. */
    const char *db;
    json_t *general;  /* The values of all other sections. */
    json_t *sessions; /* The values of each [session NAME], by name. */
    const Option *options;
    json_t *values; /* Of the present section. */
    bool failed;
    Error *error;
} SettingsParser;

static int enter_session(SettingsParser *parser, const char *name)
{
    SCOPED(free) char *bare = xstrndup(name + (name[0] == '"'), strcspn(name + (name[0] == '"'), "\""));
    int r = session_name_check(bare, parser->error);
    if (r < 0)
        return r;
    if (json_object_get(parser->sessions, bare))
        return error_set(parser->error, ERROR_USAGE, "session '%s' is declared twice", bare);
    parser->options = spec_options;
    parser->values = json_object();
    return json_object_set_new(parser->sessions, bare, parser->values);
}

/* inih says nothing of a section without settings, and cuts long names, so headings are read here. */
static int enter_section(SettingsParser *parser, const char *heading)
{
    size_t length = strlen(heading);
    if (heading[length - 1] != ']')
        return error_set(parser->error, ERROR_USAGE, "the heading '%s' does not end with ']'", heading);
    SCOPED(free) char *inside = xstrndup(heading + 1, length - 2);
    SCOPED(strings_done) Strings words = {0};
    strings_split(&words, inside, " \t");
    int kind = nearest_choose(words.count > 0 ? words.items[0] : "", section_names, "section", parser->error);
    if (kind < 0)
        return kind;
    bool is_session = section_options[kind] == spec_options;
    if (words.count != 1U + is_session)
        return error_set(parser->error, ERROR_USAGE, "write the heading '%s' as [%s%s]", heading, section_names[kind],
                         is_session ? " NAME" : "");
    if (is_session)
        return enter_session(parser, words.items[1]);
    parser->options = section_options[kind];
    parser->values = parser->general;
    return 0;
}

/* Leaves the line without its comment and the space around it. inih would take an indented line for a continuation. */
static void trim_line(char *line)
{
    /* Text copied from a web page has these, and nobody can see them. */
    for (char *space = strstr(line, NO_BREAK_SPACE); space; space = strstr(space, NO_BREAK_SPACE))
        memset(space, ' ', strlen(NO_BREAK_SPACE));
    const char *start = text_after(line, UTF8_MARK) ?: line;
    start += strspn(start, " \t\f\v");
    size_t length = 0;
    while (start[length] &&
           !(strchr("#;", start[length]) && (length == 0 || isspace((unsigned char)start[length - 1]))))
        length++;
    while (length > 0 && isspace((unsigned char)start[length - 1]))
        length--;
    memmove(line, start, length);
    line[length] = '\0';
}

static int check_line(SettingsParser *parser, char *line, int size)
{
    const char *carriage_return = strchr(line, '\r');
    bool whole = strchr(line, '\n') || feof(parser->file);
    if (!whole && (int)strlen(line) == size - 1)
        return error_set(parser->error, ERROR_USAGE, "the line is longer than %d bytes", size - 2);
    if (!whole || (carriage_return && carriage_return[strspn(carriage_return, "\r\n")]))
        return error_set(parser->error, ERROR_USAGE, "this is not plain text; save it as UTF-8 with Unix line ends");
    trim_line(line);
    if (line[0] == '[') {
        int r = enter_section(parser, line);
        line[0] = '\0';
        return r;
    }
    if (line[0] && !strpbrk(line, "=:"))
        return error_set(parser->error, ERROR_USAGE, "'%s' is not a setting; write it as NAME = VALUE", line);
    return 0;
}

static char *read_line(char *line, int size, void *context)
{
    SettingsParser *parser = context;
    if (parser->failed || !fgets(line, size, parser->file))
        return NULL;
    parser->line++;
    parser->failed = check_line(parser, line, size) < 0;
    return parser->failed ? NULL : line;
}

static const Option *find_option(const Option *options, const char *name, Nearest *nearest)
{
    for (const Option *option = options; option && option->name; option++) {
        if (text_equal(option->name, name))
            return option;
        if (nearest)
            nearest_offer(nearest, option->name);
    }
    return NULL;
}

static int unknown_setting(const SettingsParser *parser, const Nearest *nearest)
{
    const char *name = nearest->typed;
    for (size_t i = 0; section_names[i]; i++)
        if (find_option(section_options[i], name, NULL))
            return error_set(parser->error, ERROR_USAGE, "'%s' belongs under [%s%s]", name, section_names[i],
                             section_options[i] == spec_options ? " NAME" : "");
    if (!parser->options)
        return error_set(parser->error, ERROR_USAGE, "'%s' stands before any [section]", name);
    return nearest_error(nearest, "setting", parser->error);
}

static int session_spec_of(const json_t *values, json_t **ret, Error *error)
{
    SCOPED(session_spec_done) SessionSpec checked = {0};
    int r = spec_from_options(values, ret, error);
    if (r < 0)
        return r;
    return session_spec_read(*ret, &checked, error);
}

static int check_size(int64_t bytes, const char *db, Error *error)
{
    if (bytes < RETENTION_MIN_BYTES)
        return error_set(error, ERROR_USAGE, "max-size must be at least %s", size_format(RETENTION_MIN_BYTES).text);
    int64_t held = db ? file_bytes(db) : 0;
    if (bytes < held / MAX_SHRINK_FACTOR)
        return error_set(
            error, ERROR_USAGE,
            "a max-size of %s would delete over 99%% of the %s in %s; check its unit, or lower it in steps",
            size_format(bytes).text, size_format(held).text, db);
    return 0;
}

/* After each line, so that an error has that line's number. */
static int check_setting(SettingsParser *parser, const char *name)
{
    SCOPED(json_decref) json_t *spec = NULL;
    if (parser->options == spec_options)
        return session_spec_of(parser->values, &spec, parser->error);
    if (text_equal(name, "max-size"))
        return check_size(json_get_integer(parser->values, name), parser->db, parser->error);
    if (text_equal(name, "log-level")) {
        int level = log_parse_level(json_get_string(parser->values, name), parser->error);
        return MIN(level, 0);
    }
    if (text_equal(name, "keep-full"))
        parser->full_line = parser->line;
    if (text_equal(name, "keep-rollups"))
        parser->rollups_line = parser->line;
    const char *listen = json_get_string(parser->values, "listen");
    return listen ? endpoint_parse_address(listen, &(struct sockaddr_storage){0}, parser->error) : 0;
}

static int store_setting(SettingsParser *parser, const char *name, const char *value)
{
    Nearest nearest = {.typed = name};
    const Option *option = find_option(parser->options, name, &nearest);
    if (!option)
        return unknown_setting(parser, &nearest);
    if (option->type != OPTION_TEXTS && json_object_get(parser->values, name))
        return error_set(parser->error, ERROR_USAGE, "'%s' is set twice", name);

    size_t length = strlen(value);
    bool quoted = length >= 2 && strchr("\"'", value[0]) && value[length - 1] == value[0];
    SCOPED(free) char *bare = xstrndup(value + quoted, length - 2 * quoted);
    if (!*bare)
        return error_set(parser->error, ERROR_USAGE, "'%s' has no value", name);
    if (option_store(parser->values, option, bare, parser->error) < 0)
        return error_prefix(parser->error, "%s: ", name);
    return check_setting(parser, name);
}

static int on_setting(void *context, const char *section, const char *name, const char *value)
{
    (void)section;
    SettingsParser *parser = context;
    parser->failed = store_setting(parser, name, value) < 0;
    return !parser->failed;
}

static int64_t number_or(const json_t *values, const char *name, int64_t fallback)
{
    return json_object_get(values, name) ? json_get_integer(values, name) : fallback;
}

static Retention retention_from(const json_t *general)
{
    return (Retention){
        .full_ns = number_or(general, "keep-full", RETENTION_DEFAULT.full_ns),
        .rollup_ns = number_or(general, "keep-rollups", RETENTION_DEFAULT.rollup_ns),
        .max_bytes = number_or(general, "max-size", RETENTION_DEFAULT.max_bytes),
    };
}

/* A mistyped unit shows as one value that is out of proportion to the others, so this runs once the whole file is
 * read. A store for testing, which is small in more than one way, is accepted. */
static int check_retention(const SettingsParser *parser, const char *path)
{
    Retention kept = retention_from(parser->general);
    bool brief_rollups = kept.rollup_ns < NS_PER_DAY;
    if (brief_rollups && kept.rollup_ns < kept.full_ns)
        return error_set(parser->error, ERROR_USAGE,
                         "%s:%d: keep-rollups: %s is less than a day, and less than keep-full (%s), though rollups are "
                         "the long history; check its unit, as in 90d, 6mo or 1y",
                         path, parser->rollups_line, duration_format(kept.rollup_ns).text,
                         duration_format(kept.full_ns).text);
    bool is_trial = brief_rollups || kept.max_bytes < SMALL_STORE_BYTES;
    if (kept.full_ns < (is_trial ? MIN_RETENTION_NS : NS_PER_MINUTE))
        return error_set(
            parser->error, ERROR_USAGE,
            "%s:%d: keep-full: %s would delete intervals as soon as they are stored; check its unit, as in "
            "12h, 14d or 2w, or write 1min to keep little but rollups",
            path, parser->full_line, duration_format(kept.full_ns).text);
    return 0;
}

static Settings settings_from(const json_t *general, json_t *sessions)
{
    Settings settings = {
        .event_dir = xstrdup(json_get_string(general, "event-dir") ?: "/var/lib/pmud/events"),
        .metric_dir = xstrdup(json_get_string(general, "metric-dir") ?: SYSCONFDIR "/pmud/metrics.d"),
        .log_level = log_parse_level(json_get_string(general, "log-level") ?: "info", NULL),
        .command_lines = json_get_bool(general, "command-lines"),
        .retention = retention_from(general),
        .listen = xstrdup(json_get_string(general, "listen")),
        .max_series = number_or(general, "max-series", DEFAULT_MAX_SERIES),
        .serves_commands = json_get_bool(general, "commands"),
        .sessions = json_object(),
    };
    const char *name;
    json_t *values;
    json_object_foreach (sessions, name, values) {
        json_t *spec = NULL;
        spec_from_options(values, &spec, NULL);
        json_object_set_new(settings.sessions, name, spec);
    }
    return settings;
}

int settings_read(const char *path, bool optional, const char *db, Settings *ret, Error *error)
{
    SCOPED(fclose) FILE *file = fopen(path, "re");
    if (!file && !(optional && errno == ENOENT))
        return error_set(error, ERROR_USAGE, "cannot read %s: %m", path);

    SCOPED(json_decref) json_t *general = json_object(), *sessions = json_object();
    SettingsParser parser = {.file = file, .db = db, .general = general, .sessions = sessions, .error = error};
#if HAVE_DECL_INI_MAX_LINE
    ini_max_line = MAX_LINE_BYTES;
#endif
    int bad_line = file ? ini_parse_stream(read_line, &parser, on_setting, &parser) : 0;
    if (file && ferror(file))
        return error_set(error, ERROR_USAGE, "cannot read %s: %m", path);
    if (parser.failed)
        return error_prefix(error, "%s:%d: ", path, parser.line);
    if (bad_line != 0)
        return error_set(error, ERROR_USAGE, "%s:%d: write a setting as NAME = VALUE", path, bad_line);
    int r = check_retention(&parser, path);
    if (r == 0)
        *ret = settings_from(general, sessions);
    return r;
}

void settings_done(Settings *settings)
{
    free(settings->event_dir);
    free(settings->metric_dir);
    free(settings->listen);
    json_decref(settings->sessions);
    *settings = (Settings){0};
}
