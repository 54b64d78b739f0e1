/* One file that opens offline: page.html, with the style, the data and the scripts in its slots. */
#include "client/report/report.h"
#include "lib/embed.h"

#define SLOT "{{}}"
#define SIGNIFICANT_DIGITS 4

EMBED_FILE(report_page, SRCDIR "/client/report/page.html");
EMBED_FILE(report_style, SRCDIR "/client/report/page.css");
/* The build makes these. The library is empty if configure found none. */
EMBED_FILE(report_script, "client/report/script.built");
EMBED_FILE(chart_library, "client/report/dygraphs.built");
EMBED_FILE(chart_licence, "client/report/licence.built");

/* With no '<' in it, no text can end the script element that holds the data. */
static int add_escaped(const char *text, size_t size, void *buffer)
{
    for (const char *c = text; c < text + size; c++) {
        if (*c == '<')
            buffer_add(buffer, "\\u003c");
        else
            buffer_add_char(buffer, *c);
    }
    return 0;
}

static int write_html(const Export *export, Error *error)
{
    if (!*chart_library)
        return error_set(error, -ENOTSUP,
                         "this pmuctl was built without dygraphs, which draws a report's charts; install it (Debian: "
                         "libjs-dygraphs) or name it with ./configure --with-dygraphs=FILE, and build again");
    if (isatty(fileno(export->output->stream)))
        return error_set(error, ERROR_USAGE, "a report is for a browser, not a terminal; name a file with -o");
    SCOPED(json_decref) json_t *data = NULL;
    int r = report_gather(export, &data, error);
    if (r < 0)
        return r;
    print_notes(json_object_get(data, "notes"));
    json_object_set_new(data, "licence", json_text(chart_licence));
    SCOPED(buffer_done) Buffer encoded = {0}, page = {0};
    json_dump_callback(data, add_escaped, &encoded,
                       JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(SIGNIFICANT_DIGITS));
    buffer_add_char(&encoded, '\0');

    const char *contents[] = {report_style, encoded.items, chart_library, report_script}, *rest = report_page;
    for (size_t i = 0; i < LENGTH_OF(contents); i++) {
        const char *slot = strstr(rest, SLOT);
        assert(slot);
        buffer_add_bytes(&page, rest, slot - rest);
        buffer_add(&page, contents[i]);
        rest = slot + strlen(SLOT);
    }
    buffer_add(&page, rest);
    return output_write(export->output, &page, error);
}

static const Format html_format = {.name = "html",
                                   .summary = "A report with findings and charts, in one file that opens offline",
                                   .write = write_html};
REGISTER_FORMAT(html_format);
