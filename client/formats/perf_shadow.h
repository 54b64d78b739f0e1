/* The figure that perf prints beside a count, such as "insn per cycle". */
#pragma once

#include "client/formats/perf_row.h"

/* `rows` are the events of one target over one interval. */
void perf_add_shadows(PerfRow *rows, size_t count, int64_t length_ns);
