#include "client/pyprofiler/unread.h"

#include "lib/text.h"

#define MAX_CAUSES 16

void unread_add(UnreadProcesses *unread, pid_t pid, const char *cause)
{
    ARRAY_FOREACH (group, *unread) {
        if (text_equal(group->cause, cause)) {
            group->others += pid != group->first;
            return;
        }
    }
    if (unread->count < MAX_CAUSES)
        ARRAY_PUSH(*unread, (UnreadGroup){.cause = xstrdup(cause), .first = pid});
}

void unread_describe(UnreadProcesses *unread, Strings *sentences)
{
    ARRAY_FOREACH (group, *unread) {
        SCOPED(free) char *cause = text_printable(group->cause);
        SCOPED(free) char *others = group->others ? xasprintf(" and %u more", group->others) : NULL;
        strings_add_unique(sentences, "cannot read the Python of process %d%s: %s", group->first, others ?: "", cause);
        free(group->cause);
    }
    free(unread->items);
    *unread = (UnreadProcesses){0};
}
