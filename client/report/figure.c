/* The flame graphs in the HTML report: one for each source of the profile. */
#include "client/formats/flame.h"
#include "client/profile/hints.h"
#include "client/report/report.h"

#define MAX_FIGURES_BYTES (500 << 10)

static void add_figure(Report *report, const ExportedProfile *input, size_t number, size_t count)
{
    SCOPED(call_tree_done) CallTree tree = call_tree_make(report->export, input);
    SCOPED(buffer_done) Buffer svg = {0};
    size_t height = flame_draw(&tree, MAX_FIGURES_BYTES / count, &svg);
    SCOPED(strings_done) Strings sentences = {0};
    strings_add(&sentences, "Callers are below what they call, and a frame is as wide as its share of the profile");
    hints_find(&input->profile, input->source, &sentences);
    SCOPED(free) char *caption = strings_join(&sentences, ". ");
    SCOPED(free) char *id = number > 1 ? xasprintf("profile-%zu", number) : xstrdup("profile");
    SCOPED(free) char *title = count > 1 ? xasprintf("Flame graph of %s", input->source->name) : xstrdup("Flame graph");
    json_t *figure = json_pack("{s:s, s:s, s:s+, s:I, s:s%}", "id", id, "title", title, "caption", caption, ".",
                               "height", (json_int_t)height, "document", svg.items, svg.count);
    json_array_append_new(json_object_get(report->data, "figures"), figure);
}

int gather_flame_graph(Report *report, Error *error)
{
    const Export *export = report->export;
    SCOPED(exported_profile_done) ExportedProfile input = {0};
    ProfileQuery query = {.client = export->invocation->client, .session = export->session, .select = export->select};
    int r = profile_read(&query, &input.profile, error);
    if (r < 0)
        return profile_is_absent(r) ? 0 : r;
    size_t count = 0, number = 0;
    ARRAY_FOREACH (source, input.profile.sources)
        count += source->samples > 0;
    ARRAY_FOREACH (source, input.profile.sources) {
        input.source = source;
        if (source->samples > 0)
            add_figure(report, &input, ++number, MAX(count, 1));
    }
    return 0;
}
