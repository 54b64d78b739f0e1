#include "client/top/notes.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "lib/text.h"

#define MAX_NOTES 30
#define MAX_AT_ONCE 16384

int notes_catch(Notes *notes, Error *error)
{
    /* Unlike a pipe, a file never makes a writer wait. */
    SCOPED(close) int file = memfd_create("notes", MFD_CLOEXEC);
    SCOPED(close) int real = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    if (file < 0 || real < 0 || fcntl(file, F_SETFL, O_APPEND) < 0 || dup2(file, STDERR_FILENO) < 0)
        return error_set(error, -errno, "cannot redirect standard error: %m");
    *notes = (Notes){.catching = true, .real_stderr = STEAL_FD(real)};
    return 0;
}

static char *take_text(Notes *notes)
{
    char text[MAX_AT_ONCE];
    ssize_t size = pread(STDERR_FILENO, text, sizeof(text), notes->taken);
    const char *last = size > 0 ? memrchr(text, '\n', size) : NULL;
    size_t length = last ? last + 1 - text : 0;
    notes->taken += length;
    return xstrndup(text, length);
}

void notes_collect(Notes *notes)
{
    SCOPED(free) char *text = take_text(notes);
    SCOPED(strings_done) Strings fresh = {0};
    Strings *kept = &notes->sentences;
    strings_split(&fresh, text, "\n");
    ARRAY_FOREACH (line, fresh) {
        strings_take_unique(kept, xstrdup(text_after(*line, "pmuctl: ") ?: text_after(*line, "pmud: ") ?: *line));
        if (kept->count > MAX_NOTES) {
            free(kept->items[0]);
            ARRAY_REMOVE_AT(*kept, kept->items);
        }
    }
}

void notes_done(Notes *notes)
{
    if (!notes->catching)
        return;
    SCOPED(free) char *rest = take_text(notes);
    dup2(notes->real_stderr, STDERR_FILENO);
    close(notes->real_stderr);
    fputs(rest, stderr);
    strings_done(&notes->sentences);
}
