/* Tells a Python program's own code from its libraries, so that a view can give their time to the line that called. */
#pragma once

#include "client/profile/profile.h"

/* All zero knows only that what is neither installed nor in the standard library is the program's own. */
typedef struct {
    Strings packages; /* The paths of installed ones that were started as the program. */
    bool found;       /* Whether any stack had a file of the program's own. */
} OwnCode;

void own_code_done(OwnCode *own);
DEFINE_SCOPED_VALUE(OwnCode, own_code_done)

/* Leaves only the program's own frames in each Python stack that has any. Waits in the other stacks are dropped, as
 * they are idle workers'. `own` learns from the profile, and so helps with later parts of it. */
void libraries_fold(Profile *profile, OwnCode *own);
