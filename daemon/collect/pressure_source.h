/* The machine's own pressure. */
#pragma once

#include "collect/source.h"

#define PRESSURE_SOURCE_DESCRIPTORS 3

/* NULL if the kernel gives this kind of pressure; otherwise a new string that says why not. */
char *pressure_source_why_not(ValueId value);
/* NULL if the layout has no column for it. */
Source *pressure_source_new(SourceContext *context);
