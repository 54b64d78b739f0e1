#include "client/formats/flame.h"

#include <inttypes.h>
#include <math.h>

#include "client/formats/flame_index.h"
#include "lib/embed.h"
#include "lib/format.h"
#include "lib/text.h"

EMBED_FILE(flame_style, SRCDIR "/client/formats/flame.css");
EMBED_FILE(flame_script, SRCDIR "/client/formats/flame.js");

#define ROW_HEIGHT 18
#define HEADER_HEIGHT 56
#define BASELINE_HEADER_HEIGHT 92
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

/* Red for what grew and blue for what shrank, the deeper the more of the call's width that is. */
static void add_colour_of_change(Buffer *svg, const CallNode *call)
{
    double change = (double)(call->now.weight - call->before.weight) / MAX(call->width, 1);
    buffer_add_format(svg, "hsl(%d,%d%%,%d%%)", change > 0 ? 4 : 215, change == 0 ? 0 : 85,
                      92 - (int)(30 * fabs(change)));
}

static void add_percent(Buffer *svg, double share, int decimals)
{
    double scale = 100;
    for (int i = 0; i < decimals; i++)
        scale *= 10;
    buffer_add_decimal(svg, (int64_t)(share * scale + 0.5), decimals);
    buffer_add_char(svg, '%');
}

static void add_weight(Buffer *svg, const ProfileSource *source, const CallNode *call, double whole)
{
    add_percent(svg, call->now.weight / whole, 2);
    buffer_add_format(svg, ", %" PRId64 " sample%s, %s", call->now.samples, call->now.samples == 1 ? "" : "s",
                      source_format_weight(source, call->now.weight).text);
    if (!*source->unit) {
        buffer_add_char(svg, ' ');
        add_text(svg, source->name);
    }
}

static void add_details(Buffer *svg, const CallTree *tree, const CallNode *call, double whole)
{
    const ProfileSource *source = tree->input->source;
    add_text(svg, call->label);
    buffer_add(svg, ": ");
    if (tree->input->baseline_source)
        buffer_add_format(svg, "%s, from %s to %s",
                          source_format_change(source, call->now.weight - call->before.weight).text,
                          source_format_weight(source, call->before.weight).text,
                          source_format_weight(source, call->now.weight).text);
    else
        add_weight(svg, source, call, whole);
    const ProfileFrame *frame = call->frame;
    const char *origin = !frame ? NULL : source_is_python(source) ? frame->file : frame->module;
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
    add_percent(svg, call->width / whole, 6);
    buffer_add_format(svg, "\" y=\"%zu\" height=\"%d\"%s><title>", y, ROW_HEIGHT,
                      call->frame ? "" : " class=\"flame-other\"");
    add_details(svg, tree, call, whole);
    buffer_add(svg, "</title><rect width=\"100%\" height=\"100%\" fill=\"");
    if (tree->input->baseline_source)
        add_colour_of_change(svg, call);
    else
        add_colour(svg, call);
    buffer_add(svg, "\"/><text x=\"4\" y=\"13\">");
    add_text(svg, call->label);
    buffer_add(svg, "</text></svg>\n");
}

static void add_header(Buffer *svg, const CallTree *tree)
{
    const ExportedProfile *input = tree->input;
    SCOPED(free) char *description = input->source ? source_describe(input->source) : xstrdup("no samples");
    buffer_add(svg, "<rect class=\"flame-paper\" fill=\"#fff\" width=\"100%\" height=\"100%\"/>\n"
                    "<text class=\"flame-heading\" x=\"1%\" y=\"22\">");
    add_text(svg, input->profile.session ?: "");
    buffer_add(svg, "</text>\n<text x=\"1%\" y=\"42\">");
    add_text(svg, description);
    if (input->baseline_source) {
        SCOPED(free) char *before = baseline_describe(&input->baseline, input->baseline_source);
        buffer_add(svg, "</text>\n<text x=\"1%\" y=\"60\">");
        add_text(svg, before);
        buffer_add(svg, "</text>\n<text x=\"1%\" y=\"78\">Red has grown and blue has shrunk. "
                        "A stack is as wide as the larger of its two weights.");
    }
    buffer_add(svg, "</text>\n<foreignObject x=\"50%\" y=\"6\" width=\"49%\" height=\"30\">"
                    "<div xmlns=\"http://www.w3.org/1999/xhtml\">"
                    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\"/><output></output>"
                    "<input type=\"search\" placeholder=\"Search\" aria-label=\"Search the frames\"/>"
                    "<button type=\"button\">Reset zoom</button></div></foreignObject>\n");
}

static size_t add_graph(Buffer *svg, const CallTree *tree, const Buffer *index, double narrowest)
{
    double whole = MAX(tree->calls.items[0]->width, 1);
    int header = tree->input->baseline_source ? BASELINE_HEADER_HEIGHT : HEADER_HEIGHT;
    size_t deepest = 0;
    ARRAY_FOREACH (call, tree->calls)
        if ((*call)->width / whole >= narrowest)
            deepest = MAX(deepest, (*call)->depth);
    size_t height = (deepest + 1) * ROW_HEIGHT;

    buffer_add_format(svg,
                      "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"flame\" width=\"100%%\" height=\"%zu\">\n",
                      header + height + FOOTER_HEIGHT);
    buffer_add_format(svg, "<style>\n%s</style>\n", flame_style);
    add_header(svg, tree);
    buffer_add_format(svg, "<svg class=\"flame-calls\" x=\"1%%\" width=\"98%%\" y=\"%d\" height=\"%zu\">\n", header,
                      height);
    ARRAY_FOREACH (call, tree->calls)
        if ((*call)->width / whole >= narrowest)
            add_call(svg, tree, *call, whole, (deepest - (*call)->depth) * ROW_HEIGHT);
    buffer_add_format(svg,
                      "</svg>\n<text class=\"flame-details\" x=\"1%%\" y=\"%zu\">Click a frame to zoom in.</text>\n",
                      header + height + ROW_HEIGHT);
    buffer_add(svg, "<metadata>");
    buffer_add_buffer(svg, index);
    buffer_add(svg, "</metadata>\n");
    buffer_add_format(svg, "<script><![CDATA[\n%s]]></script>\n</svg>\n", flame_script);
    return header + height + FOOTER_HEIGHT;
}

size_t flame_draw(const CallTree *tree, size_t max_bytes, Buffer *ret)
{
    /* The index is never cut, and leaves at least half of the room to the drawing. */
    SCOPED(buffer_done) Buffer index = flame_index_make(tree);
    max_bytes = MAX(max_bytes, index.count + max_bytes / 2);
    double narrowest = MIN_WIDTH_SHARE;
    size_t height = 0;
    do {
        ret->count = 0;
        height = add_graph(ret, tree, &index, narrowest);
        narrowest *= 2;
    } while (ret->count > max_bytes && narrowest < 1);
    return height;
}

static int write_flamegraph(const Export *export, Error *error)
{
    SCOPED(exported_profile_done) ExportedProfile input = {0};
    int r = exported_profile_read(export, &input, error);
    if (r < 0)
        return r;
    SCOPED(call_tree_done) CallTree tree = call_tree_make(export, &input);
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
