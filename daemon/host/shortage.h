/* pmud infers much from files and events that fail to open. A failure for lack of descriptors or memory must not pass
 * for an absent feature, so each thread records such failures. Call shortage_forget() before probing, and
 * shortage_check() before using the results. */
#pragma once

#include "lib/error.h"

/* Records the result if it is -EMFILE, -ENFILE or -ENOMEM, and returns it. */
int shortage_note(int result);
void shortage_forget(void);
/* Fails if this thread has recorded one since shortage_forget(). */
int shortage_check(Error *error);
