/* Catches what pmuctl and a private pmud write to standard error, which would otherwise corrupt the screen. */
#pragma once

#include "lib/error.h"
#include "lib/strings.h"

typedef struct {
    bool catching;
    int real_stderr;
    off_t taken;
    Strings sentences; /* The latest, each once. */
} Notes;

int notes_catch(Notes *notes, Error *error);
/* Takes in what has been written since the last call. */
void notes_collect(Notes *notes);
/* Gives standard error back, and passes on to it what was never collected, such as why pmud failed. */
void notes_done(Notes *notes);
DEFINE_SCOPED_VALUE(Notes, notes_done)
