#include "collect/source.h"

#include "lib/text.h"

void timeline_entries_done(TimelineEntries *entries)
{
    ARRAY_FOREACH (entry, *entries) {
        free(entry->text);
        json_decref(entry->details);
    }
    free(entries->items);
}

void source_add_tallies(SourceContext *context, uint32_t target, const ColumnSet *columns, Tally *tallies,
                        bool incomplete)
{
    for (size_t event = 0; event < context->plan->events.count; event++) {
        if (!columns_have(columns, event))
            continue;
        tallies[event].missing |= incomplete;
        builder_add_tally(context->builder, target, event, &tallies[event]);
    }
}

void source_add_growth(SourceContext *context, uint32_t target, int column, bool known, uint64_t before, uint64_t now)
{
    if (column < 0)
        return;
    if (known && now >= before)
        builder_add_exact(context->builder, target, column, now - before);
    else
        builder_add_unknown(context->builder, target, column);
}

int source_value_column(const SourceContext *context, ValueId value)
{
    int column = layout_find_column(context->layout, value_infos[value].name);
    return column < 0 || context->layout->columns.items[column].unsupported ? -1 : column;
}

ValueColumns source_value_columns(const SourceContext *context, const ValueId *values, size_t count)
{
    ValueColumns columns = {0};
    for (ValueId value = 0; value < VALUE_COUNT; value++)
        columns.of[value] = -1;
    for (size_t i = 0; i < count; i++) {
        columns.of[values[i]] = source_value_column(context, values[i]);
        columns.any |= columns.of[values[i]] >= 0;
    }
    return columns;
}

void value_columns_declare(const ValueColumns *columns, Target *target)
{
    for (ValueId value = 0; value < VALUE_COUNT; value++)
        if (columns->of[value] >= 0)
            columns_add(&target->columns, columns->of[value]);
}

void source_set_label(SourceContext *context, uint32_t target, const char *text)
{
    const Target *present = builder_target(context->builder, target);
    SCOPED(free) char *label = text_printable(text);
    if (text_equal(label, present->label))
        return;
    Target *renamed = target_copy(present);
    free(renamed->label);
    renamed->label = STEAL(label);
    builder_replace_target(context->builder, renamed);
}
