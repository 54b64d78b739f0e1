#include "client/formats/lines.h"

#include "lib/timestamp.h"

/* The parts of a line that repeat, each written once and then copied. */
typedef struct {
    Buffer time, record;
    Buffer *before_value, *after_value; /* For each column. */
    Buffer endings[QUALITY_UNSUPPORTED + 1];
} Pieces;

static void add_text_field(const LineSyntax *syntax, Buffer *buffer, const char *key, const char *text)
{
    syntax->add_key(buffer, key, /* first */ false);
    syntax->add_text(buffer, text);
}

static Pieces pieces_make(const LineSyntax *syntax, const RecordBatch *batch)
{
    Pieces pieces = {.before_value = xcalloc(batch->column_count + 1, sizeof(Buffer)),
                     .after_value = xcalloc(batch->column_count + 1, sizeof(Buffer))};
    bool summary = batch->record_count > 0 && batch->records[0].statistics[0];
    for (size_t i = 0; i < batch->column_count; i++) {
        add_text_field(syntax, &pieces.before_value[i], "name", batch->columns[i].name);
        syntax->add_key(&pieces.before_value[i], summary ? "mean" : "value", /* first */ false);
        add_text_field(syntax, &pieces.after_value[i], "unit", batch->columns[i].unit);
        syntax->add_key(&pieces.after_value[i], "coverage", /* first */ false);
    }
    for (size_t quality = 0; quality < LENGTH_OF(pieces.endings); quality++) {
        add_text_field(syntax, &pieces.endings[quality], "quality", quality_names[quality]);
        buffer_add(&pieces.endings[quality], syntax->line_end);
    }
    return pieces;
}

static void pieces_done(Pieces *pieces, size_t column_count)
{
    for (size_t i = 0; i < column_count; i++) {
        buffer_done(&pieces->before_value[i]);
        buffer_done(&pieces->after_value[i]);
    }
    for (size_t quality = 0; quality < LENGTH_OF(pieces->endings); quality++)
        buffer_done(&pieces->endings[quality]);
    free(pieces->before_value);
    free(pieces->after_value);
    buffer_done(&pieces->time);
    buffer_done(&pieces->record);
}

static void begin_record(const LineSyntax *syntax, const Record *record, bool new_time, Pieces *pieces)
{
    if (new_time) {
        pieces->time.count = 0;
        syntax->add_key(&pieces->time, "time", /* first */ true);
        syntax->add_text(&pieces->time, timestamp_format(record->time_ns).text);
        syntax->add_key(&pieces->time, "seconds", /* first */ false);
    }
    pieces->record.count = 0;
    buffer_add_buffer(&pieces->record, &pieces->time);
    buffer_add_decimal(&pieces->record, MAX((record->length_ns + NS_PER_US / 2) / NS_PER_US, 1), 6);
    add_text_field(syntax, &pieces->record, "scope", scope_names[record->scope]);
    add_text_field(syntax, &pieces->record, "target", record->target);
}

static void add_line(LineWriter *writer, const Pieces *pieces, const Record *record, size_t column)
{
    const LineSyntax *syntax = writer->syntax;
    const Value *value = &record->values[column];
    Buffer *text = &writer->text;
    if (writer->has_lines && syntax->between)
        buffer_add(text, syntax->between);
    writer->has_lines = true;
    buffer_add_buffer(text, &pieces->record);
    buffer_add_buffer(text, &pieces->before_value[column]);
    buffer_add_value(text, value, syntax->no_number);
    for (Statistic statistic = 0; record->statistics[0] && statistic < STATISTIC_COUNT; statistic++) {
        syntax->add_key(text, statistic_name(statistic), /* first */ false);
        buffer_add_value(text, &record->statistics[statistic][column], syntax->no_number);
    }
    buffer_add_buffer(text, &pieces->after_value[column]);
    buffer_add_decimal(text, value->coverage, COVERAGE_DECIMALS);
    buffer_add_buffer(text, &pieces->endings[value->quality]);
}

int lines_write(void *context, const RecordBatch *batch, Error *error)
{
    LineWriter *writer = context;
    if (!writer->opened && writer->syntax->opening)
        buffer_add(&writer->text, writer->syntax->opening);
    writer->opened = true;
    Pieces pieces = pieces_make(writer->syntax, batch);
    for (size_t i = 0; i < batch->record_count; i++) {
        const Record *record = &batch->records[i];
        begin_record(writer->syntax, record, i == 0 || record->time_ns != record[-1].time_ns, &pieces);
        for (size_t column = 0; column < batch->column_count; column++)
            if (record->values[column].present)
                add_line(writer, &pieces, record, column);
    }
    pieces_done(&pieces, batch->column_count);
    return output_write(writer->output, &writer->text, error);
}

int lines_finish(LineWriter *writer, Error *error)
{
    if (writer->syntax->closing)
        buffer_add(&writer->text, writer->syntax->closing);
    return output_write(writer->output, &writer->text, error);
}

void lines_done(LineWriter *writer)
{
    buffer_done(&writer->text);
}
