/* What `doctor --verify` found, and its report. */
#pragma once

#include "lib/json.h"
#include "lib/strings.h"

typedef enum {
    VERDICT_RIGHT,
    VERDICT_WRONG,
    VERDICT_NOT_CHECKED,
    VERDICT_COUNT,
} Verdict;

/* Numbers are NaN where there is none. */
typedef struct {
    const char *name, *unit;
    const char *of;   /* What was counted, or how: process, cpu, core, machine, multiplexed, or a backend's name. */
    const char *load; /* NULL if none was run, and then so is `of`. */
    double min, max, measured;
    bool scaled;
    Verdict verdict;
    const char *note; /* May be NULL. It holds nothing private. */
} VerifyFinding;

typedef struct {
    ARRAY(VerifyFinding) items;
    Strings texts; /* Those that the items point to. */
    /* What one context switch between two processes costs, as the machine is and with a further session. */
    double switch_ns, counted_switch_ns;
    const char *switch_backend; /* NULL if it was not measured. */
} VerifyFindings;

void findings_done(VerifyFindings *findings);
DEFINE_SCOPED_VALUE(VerifyFindings, findings_done)

/* Copies its texts. It replaces an earlier attempt at the same check, unless that was right. Returns what stands. */
Verdict findings_add(VerifyFindings *findings, VerifyFinding finding);
/* Adds that nothing could be checked of this name, unless there is a finding about it. */
void findings_add_unchecked(VerifyFindings *findings, const char *name, const char *why);
/* Sets the verdict from the numbers. */
VerifyFinding finding_judged(VerifyFinding finding);
size_t findings_count(const VerifyFindings *findings, Verdict verdict);

/* `machine` is the varlink type Machine, of which they show nothing that identifies it. */
void findings_print(const VerifyFindings *findings);
json_t *findings_to_json(const VerifyFindings *findings, const json_t *machine);
