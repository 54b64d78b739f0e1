/* The flame graph in the HTML report. */
#include "client/formats/flame.h"
#include "client/report/report.h"

#define MAX_FIGURE_BYTES (500 << 10)

int gather_flame_graph(Report *report, Error *error)
{
    SCOPED(call_tree_done) CallTree tree = {0};
    int r = call_tree_read(report->export, NULL, &tree, error);
    if (r < 0 || !tree.source)
        return profile_is_absent(r) ? 0 : r;

    SCOPED(buffer_done) Buffer svg = {0};
    size_t height = flame_draw(&tree, MAX_FIGURE_BYTES, &svg);
    json_t *figure = json_pack("{s:s, s:s, s:s, s:I, s:s%}", "id", "profile", "title", "Flame graph", "caption",
                               "Callers are below what they call, and a frame is as wide as its share of the profile.",
                               "height", (json_int_t)height, "document", svg.items, svg.count);
    json_array_append_new(json_object_get(report->data, "figures"), figure);
    return 0;
}
