#include "client/display/listing.h"

#include "client/display/captions.h"
#include "client/display/local_time.h"
#include "client/display/quantity.h"
#include "client/display/table.h"
#include "client/display/terminal.h"
#include "lib/text.h"

#define MIN_TARGET_WIDTH 16
#define ROOM_BESIDE_TARGET 60

struct Listing {
    bool named;
    char *title;
    Table *table; /* NULL until there is a record. */
    Strings unsupported;
    unsigned qualities;
};

Listing *listing_new(bool named)
{
    Listing *listing = xcalloc(1, sizeof(*listing));
    listing->named = named;
    return listing;
}

void listing_free(Listing *listing)
{
    if (!listing)
        return;
    table_free(listing->table);
    strings_done(&listing->unsupported);
    free(listing->title);
    free(listing);
}

static void begin_summary(Listing *listing, const Record *first)
{
    SCOPED(free) char *scope = caption_scope(first->scope);
    listing->table = table_new("llrrrrl");
    table_add_texts(listing->table, scope, "NAME", "MEAN", "MIN", "MAX", "P95", "");
}

static void begin_lone_record(Listing *listing, const Record *record)
{
    SCOPED(free) char *target = caption_target(record, /* room */ 0);
    SCOPED(free)
    char *subject =
        record->scope == SCOPE_SYSTEM ? xstrdup("system") : xasprintf("%s %s", scope_names[record->scope], target);
    listing->title = xasprintf("%s, over %s up to %s", subject, quantity_format_ns(record->length_ns).text,
                               local_time_text(record->time_ns).text);
    listing->table = table_new("lrl");
}

static void add_value(Listing *listing, const Record *record, const BatchColumn *column, size_t index)
{
    Table *table = listing->table;
    const Value *value = &record->values[index];
    const char *unit = column->unit;
    listing->qualities |= 1U << value->quality;
    if (record->statistics[0]) {
        int columns = terminal_size(stdout).columns;
        SCOPED(free)
        char *target = caption_target(record, columns ? MAX(columns - ROOM_BESIDE_TARGET, MIN_TARGET_WIDTH) : 0);
        table_add_texts(table, target, column->name, quantity_format(value, unit).text);
        for (Statistic statistic = 0; statistic < STATISTIC_COUNT; statistic++)
            table_add(table, "%s", quantity_format(&record->statistics[statistic][index], unit).text);
    } else {
        table_add(table, "%s", column->name);
        table_add(table, "%s", quantity_format_in_full(value, unit).text);
    }
    table_add(table, "%s", quantity_shows_unit(unit) ? "" : unit);
}

void listing_add(Listing *listing, const RecordBatch *batch)
{
    for (size_t r = 0; r < batch->record_count; r++) {
        const Record *record = &batch->records[r];
        if (!listing->table && record->statistics[0])
            begin_summary(listing, record);
        else if (!listing->table)
            begin_lone_record(listing, record);
        for (size_t i = 0; i < batch->column_count; i++) {
            const Value *value = &record->values[i];
            bool left_out = value->present && value->quality == QUALITY_UNSUPPORTED && !listing->named;
            if (left_out && lack_is_worth_telling(batch->columns[i].name, record->scope))
                strings_take_unique(&listing->unsupported, text_printable(batch->columns[i].name));
            else if (value->present && !left_out)
                add_value(listing, record, &batch->columns[i], i);
        }
    }
}

void listing_print(const Listing *listing)
{
    if (listing->title)
        terminal_print_paragraph(0, listing->title);
    if (listing->table)
        table_print(listing->table, stdout);
    print_unsupported(&listing->unsupported);
    print_legend(listing->qualities);
}
