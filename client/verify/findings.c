#include "client/verify/findings.h"

#include <math.h>

#include "client/display/captions.h"
#include "client/display/quantity.h"
#include "client/display/table.h"
#include "lib/text.h"

static const char *const verdict_names[VERDICT_COUNT] = {"right", "wrong", "not checked"};

void findings_done(VerifyFindings *findings)
{
    free(findings->items.items);
    strings_done(&findings->texts);
}

static const char *keep(VerifyFindings *findings, const char *text)
{
    return text ? *ARRAY_PUSH(findings->texts, xstrdup(text)) : NULL;
}

Verdict findings_add(VerifyFindings *findings, VerifyFinding finding)
{
    finding.name = keep(findings, finding.name);
    finding.unit = keep(findings, finding.unit ?: "");
    finding.note = keep(findings, finding.note);
    ARRAY_FOREACH (earlier, findings->items) {
        if (!text_equal(earlier->name, finding.name) || !text_equal(earlier->of, finding.of) ||
            !text_equal(earlier->load, finding.load))
            continue;
        if (earlier->verdict != VERDICT_RIGHT)
            *earlier = finding;
        return earlier->verdict;
    }
    ARRAY_PUSH(findings->items, finding);
    return finding.verdict;
}

void findings_add_unchecked(VerifyFindings *findings, const char *name, const char *why)
{
    ARRAY_FOREACH (finding, findings->items)
        if (text_equal(finding->name, name))
            return;
    findings_add(
        findings,
        (VerifyFinding){
            .name = name, .min = NAN, .max = NAN, .measured = NAN, .verdict = VERDICT_NOT_CHECKED, .note = why});
}

VerifyFinding finding_judged(VerifyFinding finding)
{
    bool within = finding.measured >= finding.min && finding.measured <= finding.max;
    finding.verdict = within ? VERDICT_RIGHT : VERDICT_WRONG;
    if (isnan(finding.measured) || isnan(finding.min) || isnan(finding.max))
        finding.verdict = VERDICT_NOT_CHECKED;
    return finding;
}

size_t findings_count(const VerifyFindings *findings, Verdict verdict)
{
    size_t count = 0;
    ARRAY_FOREACH (finding, findings->items)
        count += finding->verdict == verdict;
    return count;
}

static QuantityText format_number(double number, const char *unit, bool scaled)
{
    Value value = {.present = !isnan(number), .quality = scaled ? QUALITY_SCALED : QUALITY_EXACT, .real = number};
    return quantity_format(&value, unit);
}

static void add_row(Table *table, const VerifyFinding *finding, Strings *notes)
{
    table_add_texts(table, finding->name, finding->of, finding->load);
    if (isnan(finding->min) || isnan(finding->max))
        table_add(table, "%s", "");
    else
        table_add(table, "%s to %s", format_number(finding->min, finding->unit, false).text,
                  format_number(finding->max, finding->unit, false).text);
    table_add(table, "%s", format_number(finding->measured, finding->unit, finding->scaled).text);
    const char *verdict = finding->verdict == VERDICT_WRONG ? "WRONG" : verdict_names[finding->verdict];
    if (finding->note)
        table_add(table, "%s [%zu]", verdict, footnote_add(notes, finding->note));
    else
        table_add(table, "%s", verdict);
}

/* Those that no load was run for, with one row for each reason. */
static void print_untried(const VerifyFindings *findings)
{
    SCOPED(strings_done) Strings reasons = {0};
    ARRAY_FOREACH (finding, findings->items)
        if (!finding->load)
            strings_add_unique(&reasons, "%s", finding->note);
    SCOPED(table_free) Table *table = table_new("ll");
    ARRAY_FOREACH (reason, reasons) {
        SCOPED(strings_done) Strings names = {0};
        ARRAY_FOREACH (finding, findings->items)
            if (!finding->load && text_equal(finding->note, *reason))
                strings_add(&names, finding->name);
        SCOPED(free) char *list = strings_join(&names, ", ");
        table_add_field(table, "Not checked", "%s: %s", list, *reason);
    }
    if (reasons.count > 0)
        putchar('\n');
    table_print(table, stdout);
}

void findings_print(const VerifyFindings *findings)
{
    SCOPED(table_free) Table *table = table_new("lllrrl");
    SCOPED(strings_done) Strings notes = {0};
    table_add_texts(table, "NAME", "OF", "LOAD", "EXPECTED", "MEASURED", "VERDICT");
    ARRAY_FOREACH (finding, findings->items)
        if (finding->load)
            add_row(table, finding, &notes);
    table_print(table, stdout);
    print_footnotes(&notes);
    print_untried(findings);
    putchar('\n');
    if (findings->switch_backend)
        printf("A context switch takes %.2f us, and %.2f us with a further session of all cgroups on the %s backend.\n",
               findings->switch_ns / 1000, findings->counted_switch_ns / 1000, findings->switch_backend);
    printf("%zu right, %zu wrong, %zu not checked\n", findings_count(findings, VERDICT_RIGHT),
           findings_count(findings, VERDICT_WRONG), findings_count(findings, VERDICT_NOT_CHECKED));
}

static json_t *json_number(double number)
{
    return isfinite(number) ? json_real(number) : json_null();
}

json_t *findings_to_json(const VerifyFindings *findings, const json_t *machine)
{
    static const char *const public_members[] = {"kernel", "model", "cpuid", "tsc_hz", "virtual", "sockets",
                                                 "nodes",  "cores", "smt",   "pmus",   "tunables"};
    json_t *described = json_object(), *checks = json_array(), *cost = NULL;
    for (size_t i = 0; i < LENGTH_OF(public_members); i++)
        json_object_set(described, public_members[i], json_object_get(machine, public_members[i]) ?: json_null());
    ARRAY_FOREACH (finding, findings->items)
        json_array_append_new(checks,
                              json_pack("{so ss? ss? so so so so sb ss so}", "name", json_text(finding->name), "of",
                                        finding->of, "load", finding->load, "unit", json_text(finding->unit), "min",
                                        json_number(finding->min), "max", json_number(finding->max), "measured",
                                        json_number(finding->measured), "scaled", finding->scaled, "verdict",
                                        verdict_names[finding->verdict], "note", json_text(finding->note)));
    if (findings->switch_backend)
        cost = json_pack("{ss so so}", "backend", findings->switch_backend, "ns", json_number(findings->switch_ns),
                         "counted_ns", json_number(findings->counted_switch_ns));
    return json_pack("{ss so so so? sI sI sI}", "version", PACKAGE_VERSION, "machine", described, "checks", checks,
                     "context_switch", cost, "right", (json_int_t)findings_count(findings, VERDICT_RIGHT), "wrong",
                     (json_int_t)findings_count(findings, VERDICT_WRONG), "not_checked",
                     (json_int_t)findings_count(findings, VERDICT_NOT_CHECKED));
}
