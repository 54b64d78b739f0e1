/* Victims and suspects for the CPU, from the session's account of who waited behind whom. */
#pragma once

#include "client/blame/blame.h"

typedef struct {
    json_t *reply;              /* That of Waits. */
    int64_t since_ns, until_ns; /* The part of the range that has the account. Both are 0 if none has. */
    json_t *victims, *suspects; /* Ranked. */
    Strings still_waiting;      /* Paths, as in the reply. */
    Strings notes;
} MeasuredWaits;

/* `shown` is the reply of Show. The request must name the session. */
int measured_waits_read(const BlameRequest *request, const json_t *shown, MeasuredWaits *ret, Error *error);
void measured_waits_done(MeasuredWaits *measured);
DEFINE_SCOPED_VALUE(MeasuredWaits, measured_waits_done)

/* A clause that says how little anyone waited. */
char *measured_calm_text(const MeasuredWaits *measured, const CgroupNaming *naming);
