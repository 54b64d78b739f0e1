/* One line on standard error, with its priority where that is the journal. Safe from any thread, and keeps errno. */
#pragma once

#include <stdbool.h>
#include <syslog.h>

#include "lib/error.h"

/* Lines less urgent than this priority are dropped. The default is LOG_INFO. */
void log_set_threshold(int priority);
bool log_is_enabled(int priority);
/* Returns the priority of "error", "warning", "info" or "debug". */
int log_parse_level(const char *name, Error *error);

void log_line(int priority, const char *format, ...) __attribute__((format(printf, 2, 3)));

#define log_error(...) log_line(LOG_ERR, __VA_ARGS__)
#define log_warning(...) log_line(LOG_WARNING, __VA_ARGS__)
#define log_info(...) log_line(LOG_INFO, __VA_ARGS__)
/* Says what was decided, and why. Its arguments are evaluated only at that level. */
#define log_debug(...) (log_is_enabled(LOG_DEBUG) ? log_line(LOG_DEBUG, __VA_ARGS__) : (void)0)

/* From then on a thread writes the lines, so that logging never waits for standard error. While that is blocked, lines
 * wait in a bounded queue, and further ones are dropped and counted. If no thread can start, logging stays direct. */
void log_start_thread(void);
/* Waits a moment for the queued lines to be written. It returns at once while standard error is known to be blocked. */
void log_flush(void);
/* Writes what is queued and ends the thread, unless standard error stays blocked. */
void log_stop_thread(void);
