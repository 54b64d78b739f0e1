/* The machine's own pressure. */
#pragma once

#include "collect/source.h"

/* NULL if the kernel gives this kind of pressure; otherwise a new string that says why not. */
char *pressure_source_why_not(ValueId value);
