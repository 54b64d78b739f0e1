/* pmud.conf. */
#pragma once

#include "store/store.h"

#define DEFAULT_CONFIG SYSCONFDIR "/pmud/pmud.conf"

typedef struct {
    char *event_dir, *metric_dir;
    int log_level; /* A syslog priority. */
    bool command_lines;
    Retention retention;
    char *listen; /* NULL unless Prometheus is served. */
    size_t max_series;
    bool serves_commands; /* To Prometheus. */
    json_t *sessions;     /* The standing ones: the varlink type SessionSpec, by name. */
} Settings;

/* With `optional`, a file that does not exist reads as an empty one. An error names the file and the line.
 * `db` is the store that max-size will apply to, or NULL. */
int settings_read(const char *path, bool optional, const char *db, Settings *ret, Error *error);
void settings_done(Settings *settings);
DEFINE_SCOPED_VALUE(Settings, settings_done)
