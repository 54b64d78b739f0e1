#include "client/profile/abbreviate.h"

#include "client/display/terminal.h"
#include "lib/buffer.h"
#include "lib/text.h"

#define MAX_KEPT_DEPTH 3

/* How many characters from here on look like brackets and are none, as in operator<< and in Rust's fn() -> T. */
static size_t measure_operator(const char *text)
{
    const char *sign = text_after(text, "operator");
    return sign ? (size_t)(sign - text) + strspn(sign, "<>=-") : text_after(text, "->") ? 2 : 0;
}

/* With an ellipsis for what lies within more than this many brackets. */
static char *keep_levels(const char *name, int kept)
{
    Buffer text = {0};
    int depth = 0;
    for (const char *c = name, *next; *c; c = next) {
        next = c + MAX(measure_operator(c), 1);
        depth -= (*c == '>' || *c == ')') && depth > 0;
        if (depth <= kept)
            buffer_add_bytes(&text, c, next - c);
        bool opens = *c == '<' || *c == '(';
        if (opens && depth == kept && *next != '>' && *next != ')')
            buffer_add(&text, ELLIPSIS);
        depth += opens;
    }
    buffer_add_char(&text, '\0');
    return text.items;
}

char *function_abbreviate(const char *name, size_t room)
{
    SCOPED(free) char *text = xstrdup(name);
    for (int kept = MAX_KEPT_DEPTH; kept >= 0 && terminal_width(text) > room; kept--)
        free(EXCHANGE(text, keep_levels(name, kept)));
    return terminal_shorten(text, room);
}
