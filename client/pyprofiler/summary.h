/* The hottest lines, as python3 -m pmud shows them at the end. It needs no pmud. */
#pragma once

#include "client/profile/libraries.h"
#include "lib/map.h"

/* All zero is empty. */
typedef struct {
    OwnCode own;
    Map lines;
} PythonSummary;

/* Takes the parameters of a call of AddProfile. */
void python_summary_add(PythonSummary *summary, const json_t *parameters);
/* Nothing if it is empty. */
void python_summary_print(const PythonSummary *summary, FILE *out);
void python_summary_done(PythonSummary *summary);
DEFINE_SCOPED_VALUE(PythonSummary, python_summary_done)
