/* How text for people names a record's target, and how tables explain themselves. */
#pragma once

#include "client/rows.h"

/* Whether the label, which may be NULL, says more than the target does. */
bool caption_label_adds(const char *target, const char *label);
/* The target, with the label where that adds something. */
char *caption_title(const char *target, const char *label);
/* The same, printable. If it is wider than `room`, which is 0 for no limit, it is a cgroup's label or just the end. */
char *caption_target(const Record *record, size_t room);
/* CGROUP, CPU and so on. */
char *caption_scope(Scope scope);
/* Such as "a, b and 3 more". */
char *caption_list(const Strings *names, size_t most);

/* Many rows share a reason, so each is a numbered note below the table. Returns its number. */
size_t footnote_add(Strings *footnotes, const char *text);

/* These print nothing if there is nothing to say. `qualities` has a bit for each one that was shown. */
void print_footnotes(const Strings *footnotes);
void print_legend(unsigned qualities);
/* Whether people should be told that rows of this scope lack the column. */
bool lack_is_worth_telling(const char *name, Scope scope);
void print_unsupported(const Strings *names);
