#include "client/top/state.h"

#include "client/top/own_use.h"
#include "lib/text.h"

static void close_command(Opened *opened)
{
    free(STEAL(opened->command));
    free(STEAL(opened->command_cgroup));
}

static void close_all(Opened *opened)
{
    close_command(opened);
    free(STEAL(opened->cgroup));
}

void top_done(Top *top)
{
    for (TopView view = 0; view < VIEW_COUNT; view++) {
        free(top->panes[view].sort);
        free(top->panes[view].selected);
    }
    strings_done(&top->folded);
    close_all(&top->opened);
}

void top_choose_view(Top *top, TopView view)
{
    close_all(&top->opened);
    top->focus.view = view;
}

void top_open(Top *top, const OutlineEntry *entry, TopView view)
{
    const Subject *subject = entry->row->subject;
    Opened *opened = &top->opened;
    if (top->focus.view == VIEW_CGROUPS) {
        *opened = (Opened){.cgroup = xstrdup(subject->name), .own = entry->own};
    } else {
        opened->command = xstrdup(subject->task.command);
        opened->command_cgroup = xstrdup(subject->task.cgroup);
    }
    free(EXCHANGE(top_pane(top)->selected, xstrdup(subject->name)));
    top_pane(top)->selected_own = entry->own;

    top->focus.view = view;
    free(STEAL(top_pane(top)->selected));
    *top_pane(top)->filter = '\0';
}

void top_close(Top *top)
{
    if (top->opened.command) {
        close_command(&top->opened);
        top->focus.view = VIEW_COMMANDS;
    } else if (top->opened.cgroup) {
        top_choose_view(top, VIEW_CGROUPS);
    }
}

bool top_can_fold(Top *top, const OutlineEntry *entry)
{
    return entry && entry->has_children && !*top_pane(top)->filter;
}

ViewContents view_contents_make(Top *top)
{
    const Pane *pane = top_pane(top);
    TopView view = top->focus.view;
    ViewContents contents = {.moment = fetcher_moment(top->fetcher, top->focus), .sort = -1};
    if (!contents.moment.step)
        return contents;
    contents.measures = measures_list(contents.moment.track);
    own_use_drop_column(&contents.measures);
    if (view != VIEW_MACHINE)
        measures_defer_empty(contents.moment.track, &contents.measures);
    const Measure *sort = measures_find(&contents.measures, pane->sort) ?: contents.measures.items;
    if (pane->by_name)
        sort = NULL;
    contents.sort = sort ? sort - contents.measures.items : -1;

    Arrangement arrangement = {sort,
                               pane->reversed,
                               .tree = view == VIEW_CGROUPS && !top->flat,
                               .filter = view == VIEW_MACHINE ? "" : pane->filter,
                               .folded = &top->folded,
                               .opened = &top->opened,
                               .cgroups = top->origin->cgroups.count > 0 ? &top->origin->cgroups : NULL};
    contents.outline = outline_make(contents.moment.track, contents.moment.step, &arrangement);
    ARRAY_FOREACH (entry, contents.outline)
        if (text_equal(entry->row->subject->name, pane->selected) && entry->own == pane->selected_own)
            contents.selected = entry - contents.outline.items;
    return contents;
}

const OutlineEntry *view_contents_selected(const ViewContents *contents)
{
    return contents->outline.count > 0 ? &contents->outline.items[contents->selected] : NULL;
}

void view_contents_done(ViewContents *contents)
{
    measures_done(&contents->measures);
    outline_done(&contents->outline);
}
