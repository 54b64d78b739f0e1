#include "client/top/state.h"

#include "client/top/own_use.h"
#include "lib/text.h"

void top_done(Top *top)
{
    for (View view = 0; view < VIEW_COUNT; view++) {
        free(top->panes[view].sort);
        free(top->panes[view].selected);
    }
    strings_done(&top->folded);
}

Sheet sheet_make(Top *top)
{
    const Pane *pane = top_pane(top);
    View view = top->focus.view;
    Sheet sheet = {.moment = supply_moment(top->supply, top->focus), .sort = -1};
    if (!sheet.moment.step)
        return sheet;
    sheet.measures = measures_list(sheet.moment.track);
    own_use_drop_column(&sheet.measures);
    const Measure *sort = pane->by_name ? NULL : measures_find(&sheet.measures, pane->sort) ?: sheet.measures.items;
    sheet.sort = sort ? sort - sheet.measures.items : -1;

    Arrangement arrangement = {sort, pane->reversed, .tree = view == VIEW_CGROUPS && !top->flat,
                               .filter = view == VIEW_MACHINE ? "" : pane->filter, .folded = &top->folded};
    sheet.outline = outline_make(sheet.moment.track, sheet.moment.step, &arrangement);
    ARRAY_FOREACH (entry, sheet.outline)
        if (text_equal(entry->row->subject->name, pane->selected) && entry->own == pane->selected_own)
            sheet.selected = entry - sheet.outline.items;
    return sheet;
}

void sheet_done(Sheet *sheet)
{
    measures_done(&sheet->measures);
    outline_done(&sheet->outline);
}
