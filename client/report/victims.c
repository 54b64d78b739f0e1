/* Blame's victims and suspects, as far as they concern the selection. */
#include "client/blame/blame.h"
#include "client/report/findings.h"
#include "lib/text.h"

#define MAX_VICTIMS 5

/* Keeps the victim if it or one of its suspects is selected, and notes those suspects. */
static void keep_if_selected(const Report *report, json_t *victim, json_t *victims, Strings *suspects)
{
    SCOPED(strings_done) Strings own = {0};
    json_to_strings(json_object_get(victim, "suspects"), "suspects", &own, NULL);
    bool concerned = report_concerns(report, json_get_string(victim, "target"));
    ARRAY_FOREACH (path, own)
        concerned |= report_concerns(report, *path);
    /* A culprit is named in its victim's finding. */
    if (!concerned || (victim_is_culprit(victim) && json_array_size(victims) > 0))
        return;
    json_array_append(victims, victim);
    for (size_t i = 0; json_array_size(victims) <= MAX_VICTIMS && i < own.count; i++)
        strings_add(suspects, own.items[i]);
}

static bool has_note(const NoteList *notes, const char *text)
{
    ARRAY_FOREACH (note, *notes)
        if (text_equal(note->text, text))
            return true;
    return false;
}

/* Leaves `ret` NULL if there are no findings to show. */
static int run_blame(Findings *findings, json_t **ret, Error *error)
{
    Report *report = findings->report;
    SheetSource *source = &report->source;
    SCOPED(note_list_done) NoteList notes = {0};
    BlameRequest request = {source->client,   source->session,        report->since_ns,
                            report->until_ns, .daemon_notes = &notes, .naming = &findings->naming};
    int r = blame_analyze(&request, ret, error);
    if (r == ERROR_LIMIT)
        note_add(&source->notes, NOTE_OTHER, "no noisy neighbour was looked for, as that needs a shorter range: %s",
                 error->message);
    if (r < 0)
        return r == ERROR_UNMEASURABLE || r == ERROR_LIMIT ? 0 : r;
    /* Blame also reads the time before the report, so these notes stay with its findings. */
    ARRAY_FOREACH (note, notes)
        if (!has_note(&findings->notes, note->text))
            json_array_append_new(json_object_get(*ret, "notes"), json_text(note->text));
    return 0;
}

/* Blame writes times in this machine's zone. The page finds them by these words, and puts its reader's in. */
static void add_time_words(json_t *victim)
{
    int64_t since_ns = json_get_integer(victim, "since_ns"), until_ns = json_get_integer(victim, "until_ns");
    SCOPED(free) char *span = times_text(since_ns, until_ns), *end = time_text(until_ns);
    json_object_update_new(victim, json_pack("{ss ss}", "span_words", span, "end_words", end));
}

int find_victims(Findings *findings, Error *error)
{
    Report *report = findings->report;
    if (sheet_scope(json_object_get(findings->plain.data, "table")) != SCOPE_CGROUP)
        return 0;
    SCOPED(json_decref) json_t *blame = NULL;
    int r = run_blame(findings, &blame, error);
    if (r < 0 || !blame)
        return r;

    json_t *victims = json_array(), *suspects = json_array(), *entry;
    SCOPED(strings_done) Strings named = {0};
    size_t i;
    json_array_foreach (json_object_get(blame, "victims"), i, entry)
        keep_if_selected(report, entry, victims, &named);
    json_array_foreach (json_object_get(blame, "suspects"), i, entry)
        if (strings_contain(&named, json_get_string(entry, "target")))
            json_array_append(suspects, entry);
    size_t count = json_array_size(victims);
    while (json_array_size(victims) > MAX_VICTIMS)
        json_array_remove(victims, MAX_VICTIMS);
    json_array_foreach (victims, i, entry)
        add_time_words(entry);
    json_object_set_new(blame, "found", json_integer(json_array_size(json_object_get(blame, "victims"))));
    json_object_update_new(blame, json_pack("{so so sI ss}", "victims", victims, "suspects", suspects, "left_out",
                                            (json_int_t)(count - json_array_size(victims)), "caveat", BLAME_CAVEAT));
    return json_object_set(report->data, "blame", blame);
}
