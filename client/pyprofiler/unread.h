/* The Python processes that are missing from a profile, by cause. */
#pragma once

#include <sys/types.h>

#include "lib/strings.h"

typedef struct {
    char *cause;
    pid_t first;
    unsigned others;
} UnreadGroup;

/* All zero is empty. */
typedef ARRAY(UnreadGroup) UnreadProcesses;

void unread_add(UnreadProcesses *unread, pid_t pid, const char *cause);
/* Appends a sentence for each cause, and frees the list. */
void unread_describe(UnreadProcesses *unread, Strings *sentences);
