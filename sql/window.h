/* A join on time asks for one instant after another, and a scan for each would unpack the same chunk every time. So
 * such scans are answered from a stretch of time that is fetched once. */
#pragma once

#include "sql/source.h"

/* All zero is empty. */
typedef struct {
    json_t *filter; /* The parameters of Samples that the replies answer, apart from the time. */
    json_t *replies;
    int64_t first_ns, last_ns;
    int64_t span_ns; /* How far the next fetch reads ahead. */
    bool all_targets;
} ScanWindow;

/* Whether these parameters of Samples ask for one instant. */
bool scan_window_suits(const json_t *parameters);
/* Makes `replies` hold all that the parameters ask for. They may hold other times and targets too. */
int scan_window_cover(ScanWindow *window, ViewSource *source, json_t *parameters, Error *error);
void scan_window_done(ScanWindow *window);
