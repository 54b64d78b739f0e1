#include "client/formats/flame.h"

#include <inttypes.h>

#include "client/display/quantity.h"
#include "lib/embed.h"
#include "lib/format.h"
#include "lib/text.h"

EMBED_FILE(flame_style, SRCDIR "/client/formats/flame.css");
EMBED_FILE(flame_script, SRCDIR "/client/formats/flame.js");

#define ROW_HEIGHT 18
#define HEADER_HEIGHT 56
#define FOOTER_HEIGHT 28
/* Of the whole. Narrower calls are not drawn, and the bound rises until the graph fits its size. */
#define MIN_WIDTH_SHARE 1e-4
#define MAX_FILE_BYTES (16 << 20)

static void add_text(Buffer *svg, const char *text)
{
    SCOPED(free) char *printable = text_printable(text);
    for (const char *c = printable; *c; c++) {
        if (text_after(c, "\xef\xbf\xbe") || text_after(c, "\xef\xbf\xbf")) { /* XML has no way to write these. */
            buffer_add_char(svg, '?');
            c += 2;
        } else if (strchr("<>&", *c)) {
            buffer_add(svg, *c == '<' ? "&lt;" : *c == '>' ? "&gt;" : "&amp;");
        } else {
            buffer_add_char(svg, *c);
        }
    }
}

/* The kind gives the hue, and the name a shade of it, so that neighbours differ. */
static void add_colour(Buffer *svg, const CallNode *call)
{
    static const struct {
        const char *kind;
        int hue, saturation;
    } palette[] = {{"native", 8, 85},  {"[native]", 8, 85},    {"kernel", 275, 55}, {"jit", 160, 50},
                   {"python", 85, 55}, {"[waiting]", 200, 70}, {"[GIL]", 240, 70},  {"thread", 210, 8}};
    size_t i = 0;
    while (i < LENGTH_OF(palette) - 1 && !text_equal(palette[i].kind, call->kind))
        i++;
    unsigned shade = 0;
    for (const char *c = call->label; *c; c++)
        shade = (shade * 31 + (unsigned char)*c) % 65521;
    buffer_add_format(svg, "hsl(%u,%d%%,%u%%)", palette[i].hue + shade % 32, palette[i].saturation,
                      66 + shade / 32 % 12);
}

static void add_percent(Buffer *svg, double share, int decimals)
{
    double scale = 100;
    for (int i = 0; i < decimals; i++)
        scale *= 10;
    buffer_add_decimal(svg, (int64_t)(share * scale + 0.5), decimals);
    buffer_add_char(svg, '%');
}

static void add_details(Buffer *svg, const CallTree *tree, const CallNode *call, double whole)
{
    add_text(svg, call->label);
    buffer_add(svg, ": ");
    add_percent(svg, call->weight / whole, 2);
    buffer_add_format(svg, ", %" PRId64 " sample%s", call->samples, call->samples == 1 ? "" : "s");
    if (text_equal(tree->source->unit, "ns"))
        buffer_add_format(svg, ", %s", quantity_format_ns(call->weight).text);
    const ProfileFrame *frame = call->frame;
    const char *origin = !frame ? NULL : source_is_python(tree->source) ? frame->file : frame->module;
    if (origin) {
        buffer_add(svg, ", in ");
        add_text(svg, origin);
    }
}

/* Each call is a viewport of its own, which clips its label at any width without a script. */
static void add_call(Buffer *svg, const CallTree *tree, const CallNode *call, double whole, size_t y)
{
    buffer_add(svg, "<svg x=\"");
    add_percent(svg, call->start / whole, 6);
    buffer_add(svg, "\" width=\"");
    add_percent(svg, call->weight / whole, 6);
    buffer_add_format(svg, "\" y=\"%zu\" height=\"%d\"><title>", y, ROW_HEIGHT);
    add_details(svg, tree, call, whole);
    buffer_add(svg, "</title><rect width=\"100%\" height=\"100%\" fill=\"");
    add_colour(svg, call);
    buffer_add(svg, "\"/><text x=\"4\" y=\"13\">");
    add_text(svg, call->label);
    buffer_add(svg, "</text></svg>\n");
}

static void add_header(Buffer *svg, const CallTree *tree)
{
    SCOPED(free) char *description = tree->source ? source_describe(tree->source) : xstrdup("no samples");
    buffer_add(svg, "<rect class=\"flame-paper\" width=\"100%\" height=\"100%\"/>\n"
                    "<text class=\"flame-heading\" x=\"1%\" y=\"22\">");
    add_text(svg, tree->profile.session ?: "");
    buffer_add(svg, "</text>\n<text x=\"1%\" y=\"42\">");
    add_text(svg, description);
    buffer_add(svg, "</text>\n<foreignObject x=\"50%\" y=\"6\" width=\"49%\" height=\"30\">"
                    "<div xmlns=\"http://www.w3.org/1999/xhtml\"><output></output>"
                    "<input type=\"search\" placeholder=\"Search\" aria-label=\"Search the frames\"/>"
                    "<button type=\"button\">Reset zoom</button></div></foreignObject>\n");
}

static size_t add_graph(Buffer *svg, const CallTree *tree, double narrowest)
{
    double whole = MAX(tree->calls.items[0]->weight, 1);
    size_t deepest = 0;
    ARRAY_FOREACH (call, tree->calls)
        if ((*call)->weight / whole >= narrowest)
            deepest = MAX(deepest, (*call)->depth);
    size_t height = (deepest + 1) * ROW_HEIGHT;

    buffer_add_format(svg,
                      "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"flame\" width=\"100%%\" height=\"%zu\">\n",
                      HEADER_HEIGHT + height + FOOTER_HEIGHT);
    buffer_add_format(svg, "<style>\n%s</style>\n", flame_style);
    add_header(svg, tree);
    buffer_add_format(svg, "<svg class=\"flame-calls\" x=\"1%%\" width=\"98%%\" y=\"%d\" height=\"%zu\">\n",
                      HEADER_HEIGHT, height);
    ARRAY_FOREACH (call, tree->calls)
        if ((*call)->weight / whole >= narrowest)
            add_call(svg, tree, *call, whole, (deepest - (*call)->depth) * ROW_HEIGHT);
    buffer_add_format(svg,
                      "</svg>\n<text class=\"flame-details\" x=\"1%%\" y=\"%zu\">Click a frame to zoom in.</text>\n",
                      HEADER_HEIGHT + height + ROW_HEIGHT);
    buffer_add_format(svg, "<script><![CDATA[\n%s]]></script>\n</svg>\n", flame_script);
    return HEADER_HEIGHT + height + FOOTER_HEIGHT;
}

size_t flame_draw(const CallTree *tree, size_t max_bytes, Buffer *ret)
{
    double narrowest = MIN_WIDTH_SHARE;
    size_t height = 0;
    do {
        ret->count = 0;
        height = add_graph(ret, tree, narrowest);
        narrowest *= 2;
    } while (ret->count > max_bytes && narrowest < 1);
    return height;
}

static int write_flamegraph(const Export *export, Error *error)
{
    SCOPED(call_tree_done) CallTree tree = {0};
    int r = call_tree_read_alone(export, &tree, error);
    if (r < 0)
        return r;
    SCOPED(buffer_done) Buffer svg = {0};
    flame_draw(&tree, MAX_FILE_BYTES, &svg);
    return output_write(export->output, &svg, error);
}

static const Format format_flamegraph = {
    .name = "flamegraph",
    .summary = "A profile as an SVG flame graph, with zoom and search in a browser",
    .options = call_tree_options,
    .of_profile = true,
    .write = write_flamegraph,
};
REGISTER_FORMAT(format_flamegraph);
