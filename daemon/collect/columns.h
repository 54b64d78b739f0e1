/* Which columns a session has, and which of them none of its targets can. */
#pragma once

#include "collect/spec.h"
#include "metrics/choice.h"
#include "model/layout.h"

/* ERROR_UNMEASURABLE, with the first reason, if every one is unsupported. */
int columns_choose(const CollectSpec *spec, const Choice *choice, Layout *layout, Strings *notes, Error *error);
/* For a session that has turned out not to measure waits for a CPU. No frame may have the layout yet. */
void columns_give_up_waits(const Choice *choice, Layout *layout);
