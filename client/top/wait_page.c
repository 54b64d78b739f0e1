#include "client/top/wait_page.h"

#include "client/blame/printing.h"
#include "client/display/terminal.h"
#include "lib/ancestor.h"
#include "lib/clock.h"
#include "lib/text.h"

#define MIN_RANGE_NS (10 * NS_PER_S)
/* The page has a margin on each side. */
#define MARGINS 2

WaitPage wait_page_prepare(const char *cgroup, int64_t until_ns, int64_t step_ns)
{
    return (WaitPage){
        .cgroup = xstrdup(cgroup), .since_ns = until_ns - MAX(step_ns, MIN_RANGE_NS), .until_ns = until_ns};
}

void wait_page_read(WaitPage *page, Client *client, const char *session)
{
    /* All that the root waits is behind its own, so for it the page has every victim. */
    SCOPED(json_decref) json_t *cgroups = path_is_root(page->cgroup) ? NULL : json_pack("[o]", json_text(page->cgroup));
    SCOPED(json_decref) json_t *findings = NULL;
    SCOPED(note_list_done) NoteList notes = {0};
    BlameRequest request = {client, session, page->since_ns, page->until_ns, cgroups, .cpu_only = true, &notes};
    Error error;
    page->read = true;
    int r = blame_analyze(&request, &findings, &error);
    if (r < 0) {
        strings_add(&page->lines, error.message);
        return;
    }
    size_t columns = terminal_size(stdout).columns;
    SCOPED(blame_lines_done) BlameLines lines = blame_lines(&request, findings, MAX(columns, MARGINS) - MARGINS);
    ARRAY_FOREACH (line, lines)
        ARRAY_PUSH(page->lines, xasprintf("%*s%s", (int)line->indent, "", line->text));
    ARRAY_FOREACH (note, notes)
        strings_add_unique(&page->lines, "Note: %s.", note->text);
}

void wait_page_done(WaitPage *page)
{
    free(page->cgroup);
    strings_done(&page->lines);
    *page = (WaitPage){0};
}
