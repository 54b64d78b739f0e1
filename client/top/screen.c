#include "client/top/screen.h"

#include <signal.h>
#include <stdarg.h>
#include <sys/signalfd.h>
#include <wchar.h>

#include "client/display/terminal.h"
#include "lib/array.h"
#include "lib/environment.h"
#include "lib/text.h"

#define DEFAULT_COLOUR (-1)

/* Each style must stand out without colour too. */
static const struct {
    short foreground, background;
    attr_t with_colour, without;
} styles[] = {
    [STYLE_PLAIN] = {DEFAULT_COLOUR, DEFAULT_COLOUR, A_NORMAL, A_NORMAL},
    [STYLE_FAINT] = {DEFAULT_COLOUR, DEFAULT_COLOUR, A_DIM, A_DIM},
    [STYLE_STRONG] = {DEFAULT_COLOUR, DEFAULT_COLOUR, A_BOLD, A_BOLD},
    [STYLE_KEY] = {COLOR_CYAN, DEFAULT_COLOUR, A_BOLD, A_BOLD},
    [STYLE_BAR] = {DEFAULT_COLOUR, DEFAULT_COLOUR, A_REVERSE, A_REVERSE},
    [STYLE_CHOSEN] = {COLOR_BLACK, COLOR_CYAN, A_NORMAL, A_REVERSE | A_BOLD},
    [STYLE_LIVE] = {COLOR_BLACK, COLOR_GREEN, A_NORMAL, A_REVERSE},
    [STYLE_PAST] = {COLOR_BLACK, COLOR_YELLOW, A_NORMAL, A_REVERSE},
    [STYLE_CHART] = {COLOR_CYAN, DEFAULT_COLOUR, A_NORMAL, A_NORMAL},
    [STYLE_ALARM] = {COLOR_RED, DEFAULT_COLOUR, A_BOLD, A_BOLD},
    [STYLE_ESTIMATE] = {COLOR_YELLOW, DEFAULT_COLOUR, A_NORMAL, A_UNDERLINE},
    [STYLE_UNKNOWN] = {COLOR_MAGENTA, DEFAULT_COLOUR, A_NORMAL, A_DIM},
    [STYLE_RETIRING] = {COLOR_GREEN, DEFAULT_COLOUR, A_NORMAL, A_NORMAL},
    [STYLE_SPECULATION] = {COLOR_RED, DEFAULT_COLOUR, A_NORMAL, A_NORMAL},
    [STYLE_FRONTEND] = {COLOR_MAGENTA, DEFAULT_COLOUR, A_NORMAL, A_NORMAL},
    [STYLE_BACKEND] = {COLOR_BLUE, DEFAULT_COLOUR, A_BOLD, A_NORMAL},
};

static bool coloured;

int screen_check(Error *error)
{
    if (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO))
        return 0;
    return error_set(error, ERROR_USAGE, "top needs a terminal; for a pipe or a file use 'pmuctl live'");
}

static void restore_and_die(int signal_number)
{
    endwin(); /* NOLINT(bugprone-signal-handler): not safe, but there is nothing left to lose. */
    raise(signal_number);
}

/* Call it before ncurses starts, which would handle some of these signals itself. Ctrl-Z is left to ncurses. */
static int take_over_signals(void)
{
    static const int awaited[] = {SIGWINCH, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM};
    static const int fatal[] = {SIGABRT, SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    for (size_t i = 0; i < LENGTH_OF(fatal); i++)
        sigaction(fatal[i], &(struct sigaction){.sa_handler = restore_and_die, .sa_flags = SA_RESETHAND}, NULL);
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < LENGTH_OF(awaited); i++)
        sigaddset(&set, awaited[i]);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

static bool start_colours(void)
{
    if (environment_get("NO_COLOR") || !has_colors())
        return false;
    int result = start_color();
    if (result == OK)
        result = use_default_colors();
    return result == OK;
}

int screen_open(Screen *screen, Error *error)
{
    screen->signal_fd = take_over_signals();
    if (screen->signal_fd < 0)
        return error_set(error, -errno, "cannot watch for signals: %m");
    /* $LINES and $COLUMNS may be stale. */
    use_env(false);
    use_tioctl(true);
    screen->terminal = newterm(NULL, stdout, stdin);
    if (!screen->terminal || !tigetstr("cup"))
        return error_set(error, ERROR_USAGE, "top cannot draw on a terminal of type '%s'; try TERM=xterm",
                         environment_get("TERM") ?: "");
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(50);

    coloured = start_colours();
    for (size_t style = 1; coloured && style < LENGTH_OF(styles); style++)
        init_pair(style, styles[style].foreground, styles[style].background);
    return 0;
}

int screen_take_signals(const Screen *screen)
{
    struct signalfd_siginfo info;
    while (read(screen->signal_fd, &info, sizeof(info)) == sizeof(info))
        if (info.ssi_signo != SIGWINCH)
            return info.ssi_signo;
    /* No signal tells of a resize while top was suspended. */
    TerminalSize size = terminal_size(stdout);
    if (size.columns > 0 && is_term_resized(size.lines, size.columns)) {
        resize_term(size.lines, size.columns);
        clearok(curscr, true);
    }
    return 0;
}

void screen_done(Screen *screen)
{
    if (screen->terminal) {
        endwin();
        delscreen(screen->terminal);
    }
    close_scoped(&screen->signal_fd);
}

/* Only characters that have a width. */
static wchar_t *widen(const char *text)
{
    SCOPED(free) char *printable = text_printable(text);
    wchar_t *wide = xcalloc(strlen(printable) + 1, sizeof(wchar_t));
    mbstowcs(wide, printable, strlen(printable));
    for (wchar_t *c = wide; *c; c++)
        if (wcwidth(*c) < 0)
            *c = L'?';
    return wide;
}

static int wide_width(const wchar_t *wide)
{
    return wcswidth(wide, wcslen(wide));
}

int pen_width(const char *text)
{
    int plain = 0;
    while (text[plain] >= ' ' && text[plain] <= '~')
        plain++;
    if (!text[plain])
        return plain;
    SCOPED(free) wchar_t *wide = widen(text);
    return wide_width(wide);
}

static void put_wide(Pen *pen, Style style, const wchar_t *wide)
{
    int count = 0, start = pen->x;
    while (wide[count] && pen->x + wcwidth(wide[count]) <= pen->end)
        pen->x += wcwidth(wide[count++]);
    attr_set(coloured ? styles[style].with_colour : styles[style].without, coloured ? style : 0, NULL);
    if (pen->x > start)
        mvaddnwstr(pen->y, start, wide, count);
}

void pen_put(Pen *pen, Style style, const char *text)
{
    SCOPED(free) wchar_t *wide = widen(text);
    put_wide(pen, style, wide);
}

void pen_print(Pen *pen, Style style, const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    pen_put(pen, style, text);
}

void pen_fill(Pen *pen, Style style)
{
    pen_print(pen, style, "%*s", MAX(pen->end - pen->x, 0), "");
}

Pen pen_take(Pen *pen, int width)
{
    Pen part = {pen->y, pen->x, MIN(pen->x + MAX(width, 0), pen->end)};
    pen->x = part.end;
    return part;
}

void pen_put_right(Pen *pen, Style style, const char *text)
{
    pen->x = MAX(pen->x, pen->end - pen_width(text));
    pen_put(pen, style, text);
}

void pen_put_name(Pen *pen, Style style, const char *name)
{
    SCOPED(free) wchar_t *wide = widen(name);
    const wchar_t *rest = wide;
    int room = pen->end - pen->x, width = wide_width(wide);
    if (width > room) {
        Pen head = {pen->y, pen->x, pen->x + room / 2};
        put_wide(&head, style, wide);
        pen->x = head.x;
        pen_put(pen, style, glyph("…", ".."));
        while (*rest && (width > pen->end - pen->x || wcwidth(*rest) == 0))
            width -= wcwidth(*rest++);
    }
    put_wide(pen, style, rest);
}
