#include "client/top/state.h"

#include "client/top/own_use.h"
#include "lib/text.h"

void top_done(Top *top)
{
    for (TopView view = 0; view < VIEW_COUNT; view++) {
        free(top->panes[view].sort);
        free(top->panes[view].selected);
    }
    strings_done(&top->folded);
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
    const Measure *sort = pane->by_name ? NULL : measures_find(&contents.measures, pane->sort) ?: contents.measures.items;
    contents.sort = sort ? sort - contents.measures.items : -1;

    Arrangement arrangement = {sort, pane->reversed, .tree = view == VIEW_CGROUPS && !top->flat,
                               .filter = view == VIEW_MACHINE ? "" : pane->filter, .folded = &top->folded};
    contents.outline = outline_make(contents.moment.track, contents.moment.step, &arrangement);
    ARRAY_FOREACH (entry, contents.outline)
        if (text_equal(entry->row->subject->name, pane->selected) && entry->own == pane->selected_own)
            contents.selected = entry - contents.outline.items;
    return contents;
}

void view_contents_done(ViewContents *contents)
{
    measures_done(&contents->measures);
    outline_done(&contents->outline);
}
