#include "client/display/terminal.h"

#include <stdint.h>
#include <sys/ioctl.h>
#include <wchar.h>

#include "lib/text.h"

static bool has_reader;

bool terminal_has_reader(void)
{
    return has_reader;
}

void terminal_set_reader(bool present)
{
    has_reader = present;
}

TerminalSize terminal_size(FILE *out)
{
    struct winsize size;
    if (ioctl(fileno(out), TIOCGWINSZ, &size) < 0)
        return (TerminalSize){0};
    return (TerminalSize){size.ws_col ? size.ws_col : 80, size.ws_row ? size.ws_row : 24};
}

size_t terminal_width(const char *text)
{
    size_t ascii = 0;
    while (text[ascii] && !(text[ascii] & 0x80))
        ascii++;
    if (!text[ascii])
        return ascii;
    SCOPED(free) wchar_t *wide = xcalloc(strlen(text) + 1, sizeof(wchar_t));
    size_t length = mbstowcs(wide, text, strlen(text));
    int width = length == (size_t)-1 ? -1 : wcswidth(wide, length);
    return width < 0 ? strlen(text) : (size_t)width;
}

char *terminal_shorten(const char *text, size_t width)
{
    if (terminal_width(text) <= width)
        return xstrdup(text);
    while (*text && (strlen(ELLIPSIS) + terminal_width(text) > width || (*text & 0xc0) == 0x80))
        text++;
    return xasprintf(ELLIPSIS "%s", text);
}

void terminal_wrap(const char *text, size_t width, Strings *lines)
{
    while (terminal_width(text) > width) {
        const char *space = memrchr(text, ' ', width + 1) ?: strchr(text, ' ');
        if (!space)
            break;
        ARRAY_PUSH(*lines, xstrndup(text, space - text));
        text = space + 1;
    }
    strings_add(lines, text);
}

void terminal_print_rest(FILE *out, size_t indent, const char *text)
{
    size_t columns = terminal_size(out).columns;
    SCOPED(free) char *printable = text_printable(text);
    SCOPED(strings_done) Strings lines = {0};
    terminal_wrap(printable, columns > indent ? columns - indent : SIZE_MAX, &lines);
    ARRAY_FOREACH (line, lines)
        fprintf(out, "%*s%s\n", line == lines.items ? 0 : (int)indent, "", *line);
}

void terminal_print_paragraph(size_t indent, const char *text)
{
    printf("%*s", (int)indent, "");
    terminal_print_rest(stdout, indent, text);
}
