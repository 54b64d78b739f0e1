#include "client/top/tabs.h"

static const struct {
    char key;
    const char *title, *option;
} tabs[VIEW_COUNT] = {
    [VIEW_MACHINE] = {'1', "Machine", "--system"},
    [VIEW_SOCKETS] = {'2', "Sockets", "--system"},
    [VIEW_CPUS] = {'3', "CPUs", "--system"},
    [VIEW_CGROUPS] = {'4', "Cgroups", "--all-cgroups"},
    [VIEW_PIDS] = {'5', "Processes", "--pid"},
    [VIEW_PROCESSES] = {'5', "Processes", "--processes"},
    [VIEW_COMMANDS] = {'6', "Commands", "--processes"},
    [VIEW_DISKS] = {'7', "Disks", "--system"},
    [VIEW_INTERFACES] = {'8', "Net", "--system"},
};

/* Both views of processes have one key, which switches between them if the session has both. */
TopView tabs_view_of_key(const Top *top, int key)
{
    const bool *has_view = top->origin->has_view;
    TopView view = 0;
    while (view < VIEW_COUNT && tabs[view].key != key)
        view++;
    if (view == VIEW_PIDS && (!has_view[VIEW_PIDS] || (top->focus.view == VIEW_PIDS && has_view[VIEW_PROCESSES])))
        return VIEW_PROCESSES;
    return view;
}

static bool has_tab(const Top *top, TopView view)
{
    TopView chosen = top->focus.view;
    if (view == chosen)
        return true;
    if (tabs[view].key == tabs[chosen].key || (view == VIEW_PROCESSES && top->origin->has_view[VIEW_PIDS]))
        return false;
    return view <= VIEW_CGROUPS || top->origin->has_view[view];
}

typedef enum {
    TABS_PADDED,
    TABS_TIGHT,
    TABS_KEYS_ONLY,
} TabsLook;

static char *tab_text(const Top *top, TopView view, TabsLook look)
{
    if (!has_tab(top, view))
        return xstrdup("");
    if (look == TABS_PADDED || view == top->focus.view)
        return xasprintf(" %c %s ", tabs[view].key, tabs[view].title);
    return look == TABS_TIGHT ? xasprintf(" %c %s", tabs[view].key, tabs[view].title)
                              : xasprintf(" %c", tabs[view].key);
}

static TabsLook choose_look(const Top *top, int room)
{
    TabsLook look = TABS_PADDED;
    for (; look < TABS_KEYS_ONLY; look++) {
        int width = 0;
        for (TopView view = 0; view < VIEW_COUNT; view++) {
            SCOPED(free) char *text = tab_text(top, view, look);
            width += pen_width(text);
        }
        if (width <= room)
            break;
    }
    return look;
}

static char *describe_opened(const Opened *opened)
{
    if (opened->command)
        return xasprintf("  %s in %s", opened->command, opened->command_cgroup);
    return opened->cgroup ? xasprintf("  in %s%s", opened->cgroup, opened->own ? " (own)" : "") : xstrdup("");
}

void tabs_draw(Top *top, const Moment *moment, Pen pen)
{
    const char *typed = top_pane(top)->filter;
    bool is_cut = moment->step && step_is_cut(moment->track, moment->step);
    SCOPED(free) char *opened = describe_opened(&top->opened);
    SCOPED(free) char *filter = *typed ? xasprintf("  filter: %s", typed) : xstrdup("");
    SCOPED(free) char *cut = is_cut ? xasprintf("  only the %zu busiest", moment->track->row_limit) : xstrdup("");

    int notices = pen_width(filter) + pen_width(cut);
    TabsLook look = choose_look(top, pen.end - pen_width(opened) - notices);
    for (TopView view = 0; view < VIEW_COUNT; view++) {
        SCOPED(free) char *text = tab_text(top, view, look);
        Style style = top->origin->has_view[view] ? STYLE_PLAIN : STYLE_FAINT;
        pen_put(&pen, view == top->focus.view ? STYLE_CHOSEN : style, text);
    }
    Pen place = pen_take(&pen, MIN(pen_width(opened), pen.end - pen.x - notices));
    if (place.x < place.end)
        pen_put_name(&place, STYLE_STRONG, opened);
    pen_put(&pen, STYLE_KEY, filter);
    pen_put(&pen, STYLE_ESTIMATE, cut);
}

char *tabs_explain_lack(TopView view)
{
    const char *more = scope_is_in_cgroup(view_scopes[view])
                           ? " For a standing session, add 'processes = yes' to it in pmud.conf. 'pmuctl top "
                             "--processes' counts them from now on."
                           : "";
    return xasprintf("This view needs a session that was started with %s.%s", tabs[view].option, more);
}
