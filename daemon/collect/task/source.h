/* The processes of the session's owner, for a session that counts no cgroups. It needs no privilege. */
#pragma once

#include "collect/source.h"

int task_source_new(SourceContext *context, Source **ret, Error *error);
