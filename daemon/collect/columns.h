/* Which columns a session has, and which of them none of its targets can. */
#pragma once

#include "collect/spec.h"
#include "metrics/choice.h"
#include "model/layout.h"

/* ERROR_UNMEASURABLE, with the first reason, if every one is unsupported. */
int columns_choose(const CollectSpec *spec, const Choice *choice, Layout *layout, Strings *notes, Error *error);
