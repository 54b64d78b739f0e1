#include "client/top/keys.h"

#include <limits.h>
#include <wchar.h>

#include "client/top/navigate.h"
#include "client/top/tabs.h"
#include "lib/text.h"

/* The codes of function keys overlap those of characters, so they are negated. */
#define SPECIAL(code) (-(code))
#define CONTROL(letter) ((letter) - 'A' + 1)
#define ESCAPE 27
#define DELETE 127
#define LONG_JUMP_STEPS 30

/* How many lines the key moves by, or 0. */
static int scroll_distance(int key)
{
    int page = MAX(LINES - 8, 1);
    if (key == SPECIAL(KEY_UP) || key == 'k')
        return -1;
    if (key == SPECIAL(KEY_DOWN) || key == 'j')
        return 1;
    return key == SPECIAL(KEY_PPAGE) ? -page : key == SPECIAL(KEY_NPAGE) ? page : 0;
}

static void move_selection(Top *top, int distance)
{
    Pane *pane = top_pane(top);
    SCOPED(view_contents_done) ViewContents contents = view_contents_make(top);
    if (top->focus.view == VIEW_MACHINE) {
        pane->first_row += distance;
    } else if (contents.outline.count > 0) {
        int index = MIN(MAX(contents.selected + distance, 0), (int)contents.outline.count - 1);
        free(EXCHANGE(pane->selected, index == 0 ? NULL : xstrdup(contents.outline.items[index].row->subject->name)));
        pane->selected_own = contents.outline.items[index].own;
    }
}

static void move_sort(Top *top, int direction)
{
    Pane *pane = top_pane(top);
    SCOPED(view_contents_done) ViewContents contents = view_contents_make(top);
    if (contents.measures.count == 0)
        return;
    int index = MIN(contents.sort + direction, (int)contents.measures.count - 1);
    pane->by_name = index < 0;
    if (index >= 0)
        free(EXCHANGE(pane->sort, xstrdup(contents.measures.items[index].name)));
}

static void fold(Top *top, const char *path)
{
    ARRAY_FOREACH (folded, top->folded)
        if (text_equal(*folded, path)) {
            char *last = top->folded.items[--top->folded.count];
            free(EXCHANGE(*folded, last));
            return;
        }
    strings_add(&top->folded, path);
}

/* Enter folds a parent in the tree, and opens any other row. c and p open a parent too. */
static void open_selected(Top *top, int key)
{
    SCOPED(view_contents_done) ViewContents contents = view_contents_make(top);
    const OutlineEntry *entry = view_contents_selected(&contents);
    TopView view = top->focus.view;
    if (!entry || (view != VIEW_CGROUPS && (view != VIEW_COMMANDS || key == 'c')))
        return;
    if (key == '\n' && top_can_fold(top, entry))
        fold(top, entry->row->subject->name);
    else if (!top->origin->has_view[VIEW_COMMANDS])
        error_write(&top->message, ERROR_USAGE,
                    "Commands need a session with --processes; try 'pmuctl top --processes'.");
    else
        top_open(top, entry, view == VIEW_COMMANDS || key == 'p' ? VIEW_PROCESSES : VIEW_COMMANDS);
}

static void show_waits(Top *top)
{
    SCOPED(view_contents_done) ViewContents contents = view_contents_make(top);
    const OutlineEntry *entry = view_contents_selected(&contents);
    const Subject *subject = entry ? entry->row->subject : NULL;
    const char *cgroup = !subject ? NULL : top->focus.view == VIEW_CGROUPS ? subject->name : subject->task.cgroup;
    if (!top->origin->session) {
        error_write(&top->message, ERROR_USAGE, "Waits are read from a stored session; start one with 'pmuctl start'.");
    } else if (contents.moment.step) {
        fetcher_ask_waits(top->fetcher,
                          wait_page_prepare(cgroup ?: "/", contents.moment.step->time_ns, top->focus.step_ns));
        top->mode = MODE_WAITS;
    }
}

static void next_view(Top *top, int direction)
{
    TopView view = top->focus.view;
    do
        view = (view + VIEW_COUNT + direction) % VIEW_COUNT;
    while (!top->origin->has_view[view]);
    top_choose_view(top, view);
}

static void edit_text(char *text, int key)
{
    size_t length = strlen(text);
    if (key == ESCAPE || key == CONTROL('U')) {
        length = 0;
    } else if (key == SPECIAL(KEY_BACKSPACE) || key == DELETE || key == '\b') {
        length -= length > 0;
        while (length > 0 && (text[length] & 0xc0) == 0x80) /* A continuation byte of UTF-8. */
            length--;
    } else if (key >= ' ' && length + MB_LEN_MAX < MAX_INPUT_BYTES) {
        int size = wctomb(text + length, key);
        length += MAX(size, 0);
    }
    text[length] = '\0';
}

static void type_key(Top *top, int key)
{
    edit_text(top->mode == MODE_FILTER ? top_pane(top)->filter : top->typed_time, key);
    if (key == '\n' && top->mode == MODE_GO_TO && *top->typed_time)
        navigate_to_text(top, top->typed_time, &top->message);
    if (key == '\n' || key == ESCAPE) {
        top->mode = MODE_VALUES;
        *top->typed_time = '\0';
    }
}

static void time_key(Top *top, int key)
{
    if (key == SPECIAL(KEY_LEFT) || key == SPECIAL(KEY_RIGHT))
        navigate_steps(top, key == SPECIAL(KEY_LEFT) ? -1 : 1);
    else if (key == '[' || key == ']')
        navigate_steps(top, key == '[' ? -LONG_JUMP_STEPS : LONG_JUMP_STEPS);
    else if (key == '-' || key == '+' || key == '=')
        navigate_zoom(top, key == '-' ? -1 : 1);
    else if (key == 'm' || key == 'M')
        navigate_to_mark(top, key == 'm' ? -1 : 1);
    else if (key == SPECIAL(KEY_HOME))
        navigate_to_start(top);
    else if (key == SPECIAL(KEY_END) || key == 'l')
        navigate_to_end(top);
    else if (key == ' ')
        navigate_hold(top);
    else if (key == 'g')
        top->mode = MODE_GO_TO;
}

static void view_key(Top *top, int key)
{
    TopView view = tabs_view_of_key(top, key);
    if (view < VIEW_COUNT)
        top_choose_view(top, view);
    else if (key == '\t' || key == SPECIAL(KEY_BTAB))
        next_view(top, key == '\t' ? 1 : -1);
    else if (scroll_distance(key) != 0)
        move_selection(top, scroll_distance(key));
    else if (key == '<' || key == ',' || key == '>' || key == '.')
        move_sort(top, key == '<' || key == ',' ? -1 : 1);
    else if (key == 'r')
        top_pane(top)->reversed ^= true;
    else if (key == 't')
        top->flat ^= true;
    else if (key == '\n' || key == 'c' || key == 'p')
        open_selected(top, key);
    else if (key == 'w')
        show_waits(top);
    else if (key == '/')
        top->mode = MODE_FILTER;
    else if (key == ESCAPE && *top_pane(top)->filter)
        *top_pane(top)->filter = '\0';
    else if (key == ESCAPE || key == SPECIAL(KEY_BACKSPACE) || key == DELETE)
        top_close(top);
    else if (key == '?' || key == 'h' || key == SPECIAL(KEY_F(1)) || key == 'n')
        top->mode = key == 'n' ? MODE_NOTES : MODE_HELP;
    else
        time_key(top, key);
}

static void page_key(Top *top, int key)
{
    top->page_line += scroll_distance(key);
    if (scroll_distance(key) == 0) {
        top->mode = MODE_VALUES;
        top->page_line = 0;
    }
}

bool keys_handle(Top *top)
{
    ASSERT_LOCKED(&top->fetcher->lock);
    wint_t code;
    for (int kind = get_wch(&code); kind != ERR; kind = get_wch(&code)) {
        int key = kind == KEY_CODE_YES ? SPECIAL((int)code) : (int)code;
        if (key == SPECIAL(KEY_RESIZE))
            continue;
        if (key == SPECIAL(KEY_ENTER))
            key = '\n';
        top->message = (Error){0};
        if (key == CONTROL('L'))
            clearok(curscr, true);
        else if (top->mode == MODE_FILTER || top->mode == MODE_GO_TO)
            type_key(top, key);
        else if (top->mode != MODE_VALUES)
            page_key(top, key);
        else if (key == 'q')
            return false;
        else
            view_key(top, key);
    }
    return true;
}
