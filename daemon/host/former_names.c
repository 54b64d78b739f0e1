/* The file has a line for each, oldest first: the uid, the container's id and the name, with a space between. */
#include "host/former_names.h"

#include "lib/file.h"
#include "lib/log.h"
#include "lib/text.h"

#define MAX_NAMES_OF_CONTAINER 8
#define MAX_NAMES_OF_USER 1024

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Strings lines;
static char *file_path;

void former_names_keep_in(const char *folder)
{
    free(EXCHANGE(file_path, xasprintf("%s/former-names", folder)));
    strings_done(&lines);
    lines = (Strings){0};
    SCOPED(free) char *text = NULL;
    int r = file_read(AT_FDCWD, file_path, &text);
    if (r == 0)
        strings_split(&lines, text, "\n");
}

static void keep_newest(const char *prefix, size_t max_lines)
{
    size_t seen = 0;
    for (size_t i = lines.count; i-- > 0;) {
        seen += text_after(lines.items[i], prefix) != NULL;
        if (seen <= max_lines)
            continue;
        seen--;
        free(lines.items[i]);
        ARRAY_REMOVE_AT(lines, lines.items + i);
    }
}

void former_names_add(uid_t user, const char *id, const char *name)
{
    SCOPED(free) char *of_user = xasprintf("%u ", user), *of_container = xasprintf("%s%s ", of_user, id);
    LOCK_SCOPE(&lock);
    strings_add_unique(&lines, "%s%s", of_container, name);
    keep_newest(of_container, MAX_NAMES_OF_CONTAINER);
    keep_newest(of_user, MAX_NAMES_OF_USER);
    if (!file_path)
        return;
    SCOPED(free) char *text = strings_join(&lines, "\n");
    int r = directory_create_for(file_path, 0755) ?: file_replace(file_path, text);
    if (r < 0)
        log_debug("cannot write %s, so a restart will forget containers' former names: %s", file_path, strerror(-r));
}

void former_names_list(uid_t user, const char *id, Strings *names)
{
    SCOPED(free) char *prefix = xasprintf("%u %s ", user, id);
    LOCK_SCOPE(&lock);
    ARRAY_FOREACH (line, lines) {
        const char *name = text_after(*line, prefix);
        if (name)
            strings_take_unique(names, text_printable(name));
    }
}
