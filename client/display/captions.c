#include "client/display/captions.h"

#include "client/display/column_facts.h"
#include "client/display/quantity.h"
#include "client/display/terminal.h"
#include "lib/text.h"

bool caption_label_adds(const char *target, const char *label)
{
    if (!label || text_equal(target, label))
        return false;
    size_t length = strlen(target), label_length = strlen(label);
    if (length <= label_length)
        return true;
    const char *end = target + length - label_length;
    return end[-1] != '/' || !text_equal(end, label);
}

char *caption_title(const char *target, const char *label)
{
    return caption_label_adds(target, label) ? xasprintf("%s (%s)", target, label) : xstrdup(target);
}

char *caption_target(const Record *record, size_t room)
{
    SCOPED(free) char *title = caption_title(record->target, record->label), *caption = text_printable(title);
    if (room > 0 && terminal_width(caption) > room && record->label && record->scope == SCOPE_CGROUP)
        free(EXCHANGE(caption, text_printable(record->label)));
    return room > 0 ? terminal_shorten(caption, room) : STEAL(caption);
}

char *caption_scope(Scope scope)
{
    char *caption = xstrdup(scope_names[scope]);
    for (char *c = caption; *c; c++)
        *c = 'A' + (*c - 'a');
    return caption;
}

char *caption_list(const Strings *names, size_t most)
{
    Strings shown = {.items = names->items, .count = MIN(names->count, most)};
    SCOPED(free) char *text = strings_join(&shown, ", ");
    return names->count > most ? xasprintf("%s and %zu more", text, names->count - most) : STEAL(text);
}

size_t footnote_add(Strings *footnotes, const char *text)
{
    for (size_t i = 0; i < footnotes->count; i++)
        if (text_equal(footnotes->items[i], text))
            return i + 1;
    strings_add(footnotes, text);
    return footnotes->count;
}

void print_footnotes(const Strings *footnotes)
{
    for (size_t i = 0; i < footnotes->count; i++) {
        fputs(i == 0 ? "\n" : "", stdout);
        int indent = printf("[%zu] ", i + 1);
        terminal_print_rest(stdout, MAX(indent, 0), footnotes->items[i]);
    }
}

void print_legend(unsigned qualities)
{
    SCOPED(free) char *legend = quantity_legend(qualities);
    if (legend)
        terminal_print_paragraph(0, legend);
}

/* Without a PMU only CPUs have a utilization and the cpu.busy that it is made of, but cpus_busy says the same of the
 * others. */
bool lack_is_worth_telling(const char *name, Scope scope)
{
    bool of_cpus =
        column_is(name, TRAIT_UTILIZATION) || column_is(column_facts_of(name)->shown_by ?: "", TRAIT_UTILIZATION);
    return !terminal_has_reader() || !scope_infos[scope].runs_tasks || !of_cpus;
}

void print_unsupported(const Strings *names)
{
    if (names->count == 0)
        return;
    SCOPED(free) char *list = strings_join(names, ", ");
    SCOPED(free) char *sentence = xasprintf("unsupported here: %s", list);
    terminal_print_paragraph(0, sentence);
}
