/* RFC 4180, with one value a row. */
#include "client/formats/format.h"
#include "client/formats/lines.h"
#include "lib/text.h"

static void add_separator(Buffer *buffer, const char *key, bool first)
{
    (void)key;
    if (!first)
        buffer_add_char(buffer, ',');
}

static bool is_negative_number(const char *text)
{
    return text[0] == '-' && text[1 + strspn(text + 1, "0123456789.")] == '\0';
}

/* Whether a spreadsheet would run it as a formula. It would not run the phase "-" or a node of -1. */
static bool looks_like_formula(const char *text)
{
    text += strspn(text, " ");
    return *text && strchr("=+-@", *text) && !is_negative_number(text);
}

static bool is_plain(const char *text)
{
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        if (*c <= ' ' || *c > '~' || *c == '"' || *c == ',' || *c == ';')
            return false;
    return !looks_like_formula(text);
}

static void add_field(Buffer *buffer, const char *text)
{
    if (is_plain(text)) {
        buffer_add(buffer, text);
        return;
    }
    SCOPED(free) char *printable = text_printable(text);
    bool quoted = strpbrk(printable, "\",;");
    buffer_add(buffer, quoted ? "\"" : "");
    buffer_add(buffer, looks_like_formula(printable) ? "'" : "");
    for (const char *c = printable; *c; c++) {
        if (*c == '"')
            buffer_add_char(buffer, '"');
        buffer_add_char(buffer, *c);
    }
    buffer_add(buffer, quoted ? "\"" : "");
}

static const LineSyntax csv_syntax = {
    .opening = "time,seconds,scope,target,name,value,unit,coverage,quality\r\n",
    .line_end = "\r\n",
    .no_number = "",
    .add_key = add_separator,
    .add_text = add_field,
};

static int write_csv(const Export *export, Error *error)
{
    SCOPED(lines_done) LineWriter writer = {.syntax = &csv_syntax, .output = export->output};
    return export_rows(export, lines_write, &writer, error);
}

static const Format csv_format = {
    .name = "csv", .summary = "One value a row, for spreadsheets and data frames", .write = write_csv};
REGISTER_FORMAT(csv_format);
