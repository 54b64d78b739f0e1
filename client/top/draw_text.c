/* The help, and other pages of text. */
#include "client/display/terminal.h"
#include "client/top/draw.h"

#define TERM_WIDTH 14

/* It fits 80x24. */
static const struct {
    const char *term, *meaning;
    Style style;
} help[] = {
    {"1-8 Tab", "Machine, sockets, CPUs, cgroups, processes, commands, disks, net", STYLE_KEY},
    {"Up Down", "Select a row; PgUp and PgDn move by a page", STYLE_KEY},
    {"< > r", "Sort by another column, and scroll to it; reverse the order", STYLE_KEY},
    {"/ Esc", "Keep only names that contain a text; show all again", STYLE_KEY},
    {"Enter", "Fold a parent; open any other cgroup, or a command", STYLE_KEY},
    {"c p Esc", "Open any cgroup's commands; its processes; go back", STYLE_KEY},
    {"w", "Show behind whom the selected cgroup waited for a CPU", STYLE_KEY},
    {"t n q", "Switch between tree and list; show pmud's notes; quit", STYLE_KEY},
    {"Left Right", "One step back or forward in time; [ and ] move by 30", STYLE_KEY},
    {"+ -", "Longer or shorter steps, from one interval to a day", STYLE_KEY},
    {"g m M", "Go to a time or mark; to the previous mark; to the next", STYLE_KEY},
    {"Home End l", "Go to the start; to the end, which is live while it runs", STYLE_KEY},
    {"Space", "Hold this step, or go on", STYLE_KEY},
    {"12.3", "Exact: counted throughout the step", STYLE_PLAIN},
    {"~12.3", "An estimate: the counter was shared, and the count scaled up", STYLE_ESTIMATE},
    {"*12.3", "Partial: some CPUs or some of the time have no value", STYLE_ESTIMATE},
    {"? n/a", "Unknown; unsupported. A blank was not measured at all", STYLE_UNKNOWN},
    {"CPUS BUSY", "CPUs kept busy; busy share of the time", STYLE_STRONG},
    {"CPUWAIT", "Time in which some task waited for a CPU; so MEMWAIT, IOWAIT", STYLE_STRONG},
    {"WAITED", "Time that its threads waited for a CPU, summed over them", STYLE_STRONG},
    {"THROTTL", "Time held back by its own or an ancestor's CPU quota", STYLE_STRONG},
    {"CSW FAULT", "Context switches and page faults. Counts are per second", STYLE_STRONG},
};

void draw_help(Top *top, Area area)
{
    Pen title = pen_at(area.y);
    pen_put(&title, STYLE_BAR, " pmuctl top: keys, values and columns");
    pen_fill(&title, STYLE_BAR);
    top->page_line = scroll_within(top->page_line, LENGTH_OF(help), area.height - 1);
    for (int y = 1, i = top->page_line; y < area.height && i < (int)LENGTH_OF(help); y++, i++) {
        Pen pen = {area.y + y, 1, COLS}, term = pen_take(&pen, TERM_WIDTH);
        pen_put(&term, help[i].style, help[i].term);
        pen_put(&pen, STYLE_PLAIN, help[i].meaning);
    }
}

void draw_lines(const Strings *lines, int *first_line, Area area)
{
    SCOPED(strings_done) Strings wrapped = {0};
    ARRAY_FOREACH (line, *lines) {
        int indent = (int)strspn(*line, " ");
        SCOPED(strings_done) Strings parts = {0};
        terminal_wrap(*line + indent, MAX(COLS - 2 - indent, 1), &parts);
        ARRAY_FOREACH (part, parts)
            ARRAY_PUSH(wrapped, xasprintf("%*s%s", indent, "", *part));
    }
    *first_line = scroll_within(*first_line, wrapped.count, area.height);
    for (int y = 0; y < area.height && *first_line + y < (int)wrapped.count; y++)
        pen_put(&(Pen){area.y + y, 1, COLS}, STYLE_PLAIN, wrapped.items[*first_line + y]);
}

void draw_paragraphs(const Strings *paragraphs, int *first_line, Area area)
{
    SCOPED(strings_done) Strings lines = {0};
    ARRAY_FOREACH (paragraph, *paragraphs) {
        strings_add(&lines, "");
        strings_add(&lines, *paragraph);
    }
    draw_lines(&lines, first_line, area);
}
