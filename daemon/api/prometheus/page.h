/* The sessions' part of a page of /metrics. */
#pragma once

#include "api/prometheus/session_totals.h"

typedef ARRAY(SessionTotals *) SessionTotalsList;

/* Appends it, and notes in the rows what the reader has had. Returns how many series `max_series` left out. */
size_t page_write(const SessionTotalsList *sessions, PageReader reader, size_t max_series, Buffer *out);
