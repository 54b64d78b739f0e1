#include "client/report/findings.h"

#include "client/display/column_facts.h"
#include "lib/text.h"

static const SheetLimits all_records = {SIZE_MAX, SIZE_MAX, .truncates = true};

static void findings_done(Findings *findings)
{
    report_done(&findings->plain);
    note_list_done(&findings->notes);
    cgroup_naming_done(&findings->naming);
    json_decref(findings->facts);
}

DEFINE_SCOPED_VALUE(Findings, findings_done)

void findings_add_qualities(Findings *findings, const char *column, const char *letters)
{
    char present[sizeof(QUALITY_LETTERS)] = "", *end = present;
    for (const char *letter = QUALITY_LETTERS; *letter; letter++)
        if (strchr(letters, *letter))
            *end++ = *letter;
    json_t *entry = column_describe(column);
    json_object_update_new(entry, json_pack("{ss ss}", "name", column, "quality", present));
    json_array_append_new(json_object_get(findings->facts, "columns"), entry);
}

static void add_qualities_of(Findings *findings, const json_t *sheet)
{
    size_t i;
    const json_t *column;
    json_array_foreach (json_object_get(sheet, "columns"), i, column)
        findings_add_qualities(findings, json_get_string(column, "name"), json_get_string(column, "quality"));
}

static int find_total(Findings *findings, Error *error)
{
    SCOPED(json_decref) json_t *select = report_select(&findings->plain, SCOPE_SYSTEM);
    int r = report_add_sheet(&findings->plain, "total", select, all_records, error);
    if (r < 0)
        return unless_absent(r);
    json_t *total = json_object_get(findings->plain.data, "total");
    add_qualities_of(findings, total);
    return json_object_set(findings->facts, "total", total);
}

/* It comes before the tables, which are not always queried anew. */
static int take_notes(Findings *findings, Error *error)
{
    (void)error;
    findings->notes = EXCHANGE(findings->plain.source.notes, (NoteList){0});
    json_t *damage = json_array();
    ARRAY_FOREACH (note, findings->notes)
        if (note->code == NOTE_DAMAGED)
            json_array_append_new(damage, json_text(note->text));
    return json_object_set_new(findings->facts, "damage", damage);
}

static int query_tables(Findings *findings, Error *error)
{
    Report *report = findings->report, *plain = &findings->plain;
    size_t of_time = json_object_size(plain->asked) + (json_object_get(report->asked, "step") ? 1 : 0);
    if (json_object_size(report->asked) == of_time) {
        json_object_set(plain->data, "table", json_object_get(report->data, "table"));
        json_object_set(plain->data, "commands", json_object_get(report->data, "commands"));
        return 0;
    }
    int r = unless_absent(gather_default_table(plain, error));
    return r < 0 ? r : gather_commands(plain, error);
}

static int find_tables(Findings *findings, Error *error)
{
    int r = query_tables(findings, error);
    if (r < 0)
        return r;
    const json_t *table = json_object_get(findings->plain.data, "table");
    add_qualities_of(findings, table);
    add_qualities_of(findings, json_object_get(findings->plain.data, "commands"));
    for (size_t row = 0; sheet_scope(table) == SCOPE_CGROUP && row < sheet_target_count(table); row++)
        cgroup_naming_add(&findings->naming, sheet_target_name(table, row), sheet_target_label(table, row));
    return 0;
}

static int find_cpus(Findings *findings, Error *error)
{
    SCOPED(json_decref) json_t *select = report_select(&findings->plain, SCOPE_CPU), *sheet = NULL;
    int r = sheet_query_if_present(&findings->plain.source, select, all_records, &sheet, error);
    if (r < 0)
        return r;
    json_t *cpus = json_array();
    for (size_t row = 0; row < sheet_target_count(sheet); row++) {
        Value busy = sheet_value(sheet, json_get_string(sheet, "utilization"), row);
        if (!value_has_number(&busy))
            continue;
        json_t *entry = sheet_describe_value(busy, "%");
        json_object_set_new(entry, "name", json_text(sheet_target_name(sheet, row)));
        json_array_append_new(cpus, entry);
    }
    return json_object_update_new(findings->facts, json_pack("{so sb}", "cpus", cpus, "of_machine", sheet != NULL));
}

/* Without the scheduler hook there is only this count, and no list of the kills. */
static int count_oom_kills(Findings *findings, Error *error)
{
    const char *column = column_with(TRAIT_OOM_KILLS);
    json_t *cgroups = json_object_get(findings->report->asked, "cgroups");
    SCOPED(json_decref) json_t *total = json_incref(json_object_get(findings->plain.data, "total"));
    if (cgroups && sheet_value(total, column, 0).real > 0) {
        SCOPED(json_decref) json_t *select = report_select(&findings->plain, SCOPE_SYSTEM);
        json_object_set(select, "cgroups", cgroups);
        json_decref(STEAL(total));
        int r = sheet_query_if_present(&findings->plain.source, select, all_records, &total, error);
        if (r < 0)
            return r;
    }
    return json_object_set_new(findings->facts, "oom_kill_count", json_integer(sheet_value(total, column, 0).real));
}

int gather_findings(Report *report, Error *error)
{
    static int (*const parts[])(Findings *, Error *) = {
        find_total,   find_gaps_and_peaks, take_notes,   find_tables,           find_cpus,
        find_victims, find_throttled,      find_busiest, find_busiest_commands, count_oom_kills,
    };
    SCOPED(findings_done)
    Findings findings = {report, report_of_range(report), .facts = json_pack("{s[]}", "columns")};
    for (size_t i = 0; i < LENGTH_OF(parts); i++) {
        int r = parts[i](&findings, error);
        if (r < 0)
            return r;
    }
    return json_object_set(report->data, "findings", findings.facts);
}
