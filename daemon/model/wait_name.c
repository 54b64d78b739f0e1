/* The parts are lines, since the kernel allows no newline in a cgroup's name. A command may have any, and comes last.
 */
#include "model/wait_name.h"

#include <string.h>

#include "lib/memory.h"
#include "lib/text.h"

static const char *const role_names[HOLDER_ROLE_COUNT + 1] = {"lasting", "new", "below"};

char *wait_name_format(const WaitName *name)
{
    if (name->is_total)
        return xasprintf("%s\n", name->victim);
    return xasprintf("%s\n%s\n%s\n%s\n%s", name->victim, wait_cause_names[name->cause], role_names[name->role],
                     name->holder, name->command);
}

static int find_word(const char *const *words, const char *word)
{
    for (int i = 0; words[i]; i++)
        if (text_equal(words[i], word))
            return i;
    return -1;
}

bool wait_name_parse(const char *text, WaitName *ret)
{
    char *rest = xstrdup(text);
    *ret = (WaitName){.parsed = rest};
    ret->victim = strsep(&rest, "\n");
    ret->is_total = text_equal(rest, "");
    if (ret->is_total)
        return true;
    int cause = find_word(wait_cause_names, strsep(&rest, "\n"));
    int role = find_word(role_names, strsep(&rest, "\n"));
    ret->holder = strsep(&rest, "\n");
    ret->command = rest;
    if (cause < 0 || role < 0 || !ret->command)
        return false;
    ret->cause = cause;
    ret->role = role;
    return true;
}

void wait_name_done(WaitName *name)
{
    free(name->parsed);
}
