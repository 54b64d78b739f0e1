/* One line on standard error, with its priority where that is the journal. Safe from any thread. */
#pragma once

#include <syslog.h>

/* Lines less urgent than this priority are dropped. The default is LOG_INFO. */
void log_set_threshold(int priority);
void log_line(int priority, const char *format, ...) __attribute__((format(printf, 2, 3)));

#define log_error(...) log_line(LOG_ERR, __VA_ARGS__)
#define log_warning(...) log_line(LOG_WARNING, __VA_ARGS__)
#define log_info(...) log_line(LOG_INFO, __VA_ARGS__)
#define log_debug(...) log_line(LOG_DEBUG, __VA_ARGS__)
