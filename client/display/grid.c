#include "client/display/grid.h"

#include "client/display/captions.h"
#include "client/display/column_facts.h"
#include "client/display/local_time.h"
#include "client/display/quantity.h"
#include "client/display/terminal.h"
#include "lib/text.h"

#define GAP 2
#define MAX_HEADING_LINES 3
/* Room for most values, so that a live table seldom has to widen. */
#define LIVE_WIDTH 6
#define MIN_TARGET_WIDTH 16
#define ROOM_BESIDE_TARGET 44

enum {
    KEY_TIME,
    KEY_LENGTH,
    KEY_TARGET,
    KEY_COUNT,
};

typedef struct {
    char *name;
    char *unit_text; /* Empty if the values name it. */
    QuantityUnit unit;
    bool metric;
    size_t value_width;
    unsigned qualities; /* A bit for each that it has had. */
    bool explained;     /* The user was told that it is left out. */

    Strings heading;
    size_t width;
} GridColumn;

typedef struct {
    int64_t time_ns;
    char *keys[KEY_COUNT];
    QuantityText *cells;
} GridLine;

typedef ARRAY(GridColumn *) GridColumns;

struct Grid {
    GridStyle style;
    TerminalSize terminal;
    Scope scope; /* Of the last line. */
    ARRAY(GridColumn) columns;
    ARRAY(GridLine) lines;
    char *key_headings[KEY_COUNT]; /* NULL for one that is not shown. */
    size_t key_widths[KEY_COUNT];
    TimeColumn times;
    Buffer last_heading;
    size_t lines_since_heading;
    unsigned qualities_shown, qualities_explained;
};

Grid *grid_new(const RecordBatch *batch, GridStyle style)
{
    Grid *grid = xcalloc(1, sizeof(*grid));
    grid->style = style;
    grid->terminal = terminal_size(stdout);
    grid->key_headings[KEY_TIME] = xstrdup("TIME");
    grid->key_headings[KEY_LENGTH] = style.live ? NULL : xstrdup("OVER");
    for (const BatchColumn *column = batch->columns; column < batch->columns + batch->column_count; column++) {
        QuantityUnit unit = quantity_unit(column->unit);
        ARRAY_PUSH(grid->columns, (GridColumn){.name = text_printable(column->name),
                                               .unit_text = text_printable(unit.symbol ? "" : column->unit),
                                               .unit = unit,
                                               .metric = column->metric,
                                               .value_width = style.live ? LIVE_WIDTH : 0});
    }
    return grid;
}

static void drop_lines(Grid *grid)
{
    ARRAY_FOREACH (line, grid->lines) {
        for (size_t key = 0; key < KEY_COUNT; key++)
            free(line->keys[key]);
        free(line->cells);
    }
    grid->lines.count = 0;
}

void grid_free(Grid *grid)
{
    if (!grid)
        return;
    drop_lines(grid);
    ARRAY_FOREACH (column, grid->columns) {
        free(column->name);
        free(column->unit_text);
        strings_done(&column->heading);
    }
    for (size_t key = 0; key < KEY_COUNT; key++)
        free(grid->key_headings[key]);
    buffer_done(&grid->last_heading);
    free(grid->columns.items);
    free(grid->lines.items);
    free(grid);
}

static size_t room_for_target(int columns)
{
    return columns == 0 ? 0 : MAX(MIN(columns * 2 / 5, columns - ROOM_BESIDE_TARGET), MIN_TARGET_WIDTH);
}

static void add_line(Grid *grid, const Record *record)
{
    GridLine line = {.time_ns = record->time_ns, .cells = xcalloc(grid->columns.count + 1, sizeof(QuantityText))};
    line.keys[KEY_LENGTH] = xstrdup(quantity_format_ns(record->length_ns).text);
    line.keys[KEY_TARGET] = caption_target(record, room_for_target(grid->terminal.columns));
    for (size_t i = 0; i < grid->columns.count; i++) {
        GridColumn *column = &grid->columns.items[i];
        line.cells[i] = quantity_format_in(&record->values[i], column->unit);
        column->value_width = MAX(column->value_width, strlen(line.cells[i].text));
        column->qualities |= record->values[i].present << record->values[i].quality;
    }
    ARRAY_PUSH(grid->lines, line);
    grid->scope = record->scope;

    SCOPED(free) char *scope = caption_scope(record->scope);
    char **heading = &grid->key_headings[KEY_TARGET];
    if (record->scope != SCOPE_SYSTEM && !text_equal(*heading, scope))
        free(EXCHANGE(*heading, xstrdup(*heading ? "TARGET" : scope)));
}

void grid_add(Grid *grid, const RecordBatch *batch)
{
    assert(batch->column_count == grid->columns.count);
    for (size_t i = 0; i < batch->record_count; i++)
        add_line(grid, &batch->records[i]);
    /* Times get milliseconds after two short intervals in a row, since a first or last one may just be cut short. */
    for (size_t i = 0; i < batch->record_count; i++)
        grid->times.milliseconds |= batch->records[i].length_ns < 900 * NS_PER_MS &&
                                    (grid->style.live ? grid->last_heading.count == 0
                                                      : i > 0 && batch->records[i - 1].length_ns < 900 * NS_PER_MS);
}

size_t grid_lines_held(const Grid *grid)
{
    return grid->lines.count;
}

static void write_times(Grid *grid)
{
    time_column_include(&grid->times, grid->lines.items[0].time_ns);
    time_column_include(&grid->times, grid->lines.items[grid->lines.count - 1].time_ns);
    ARRAY_FOREACH (line, grid->lines)
        line->keys[KEY_TIME] = xstrdup(time_column_next(&grid->times, line->time_ns).text);
}

/* Returns the room that they take together. */
static size_t measure_keys(Grid *grid)
{
    size_t total = 0;
    for (size_t key = 0; key < KEY_COUNT; key++) {
        if (!grid->key_headings[key])
            continue;
        grid->key_widths[key] = MAX(grid->key_widths[key], strlen(grid->key_headings[key]));
        ARRAY_FOREACH (line, grid->lines)
            grid->key_widths[key] = MAX(grid->key_widths[key], terminal_width(line->keys[key]));
        total += grid->key_widths[key] + (total > 0 ? GAP : 0);
    }
    return total;
}

/* Breaks the name after its punctuation, into lines of this width where the pieces allow. */
static void break_name(const char *name, size_t width, Strings *lines)
{
    for (const char *start = name, *end = name; *start; start = end) {
        for (const char *next = end; *next && (end == start || (size_t)(next - start) <= width);) {
            next += strcspn(next, "-_.:/");
            next += *next != '\0';
            if (end == start || (size_t)(next - start) <= width)
                end = next;
        }
        ARRAY_PUSH(*lines, xstrndup(start, end - start));
    }
}

static void write_heading(GridColumn *column, bool narrow)
{
    size_t width = narrow ? column->value_width : strlen(column->name);
    do {
        strings_done(&column->heading);
        break_name(column->name, width++, &column->heading);
    } while (column->heading.count > MAX_HEADING_LINES);

    column->width = column->value_width;
    ARRAY_FOREACH (line, column->heading)
        column->width = MAX(column->width, terminal_width(*line));
    column->width = MAX(column->width, terminal_width(column->unit_text));
}

static size_t write_headings(const GridColumns *chosen, bool narrow)
{
    size_t total = 0;
    ARRAY_FOREACH (column, *chosen) {
        write_heading(*column, narrow);
        total += GAP + (*column)->width;
    }
    return total;
}

static void add_spaces(Buffer *text, size_t count)
{
    ARRAY_RESERVE(*text, text->count + count + 1);
    memset(text->items + text->count, ' ', count);
    text->count += count;
}

static void add_cell(Buffer *text, const char *cell, size_t width, bool right)
{
    size_t padding = width - terminal_width(cell);
    add_spaces(text, right ? GAP + padding : 0);
    buffer_add(text, cell);
    add_spaces(text, right ? 0 : padding);
}

/* `keys` is NULL for blanks. */
static void add_keys(const Grid *grid, char *const *keys, Buffer *text)
{
    for (size_t key = 0; key < KEY_COUNT; key++) {
        if (!grid->key_headings[key])
            continue;
        add_spaces(text, key == KEY_TARGET ? GAP : 0);
        add_cell(text, keys ? keys[key] : "", grid->key_widths[key], key == KEY_LENGTH);
    }
}

static void end_line(Buffer *text)
{
    while (text->count > 0 && text->items[text->count - 1] == ' ')
        text->count--;
    buffer_add_char(text, '\n');
}

static void add_heading(const Grid *grid, GridColumn **columns, size_t count, Buffer *text)
{
    size_t height = 1;
    bool units = false;
    for (size_t i = 0; i < count; i++) {
        height = MAX(height, columns[i]->heading.count);
        units |= columns[i]->unit_text[0] != '\0';
    }
    for (size_t left = height; left > 0; left--) {
        add_keys(grid, left == 1 ? grid->key_headings : NULL, text);
        for (size_t i = 0; i < count; i++) {
            const Strings *heading = &columns[i]->heading;
            add_cell(text, left <= heading->count ? heading->items[heading->count - left] : "", columns[i]->width,
                     true);
        }
        end_line(text);
    }
    if (!units)
        return;
    add_keys(grid, NULL, text);
    for (size_t i = 0; i < count; i++)
        add_cell(text, columns[i]->unit_text, columns[i]->width, true);
    end_line(text);
}

static void print_heading(Grid *grid, GridColumn **columns, size_t count)
{
    SCOPED(buffer_done) Buffer heading = {0};
    add_heading(grid, columns, count, &heading);
    Buffer *last = &grid->last_heading;
    bool scrolled_away = grid->style.live && grid->terminal.lines > 0 &&
                         grid->lines_since_heading + grid->lines.count + MAX_HEADING_LINES + 2 > grid->terminal.lines;
    if (!scrolled_away && heading.count == last->count && memcmp(heading.items, last->items, last->count) == 0)
        return;
    printf("%s%.*s", last->count > 0 ? "\n" : "", (int)heading.count, heading.items);
    heading = EXCHANGE(*last, heading);
    grid->lines_since_heading = 0;
}

static void print_columns(Grid *grid, GridColumn **columns, size_t count)
{
    print_heading(grid, columns, count);
    SCOPED(buffer_done) Buffer text = {0};
    ARRAY_FOREACH (line, grid->lines) {
        add_keys(grid, line->keys, &text);
        for (size_t i = 0; i < count; i++)
            add_cell(&text, line->cells[columns[i] - grid->columns.items].text, columns[i]->width, true);
        end_line(&text);
    }
    fwrite(text.items, 1, text.count, stdout);
    grid->lines_since_heading += grid->lines.count;
    for (size_t i = 0; i < count; i++)
        grid->qualities_shown |= columns[i]->qualities;
}

static bool is_unsupported(const GridColumn *column)
{
    return column->qualities == 1U << QUALITY_UNSUPPORTED;
}

/* Unless the user chose the order, metrics come first: they say more. A live table ends with the counts that
 * the usual metrics repeat. */
static GridColumns choose_columns(const Grid *grid)
{
    GridColumns chosen = {0};
    bool minor_last = false;
    for (int round = 0; round < 3; round++)
        ARRAY_FOREACH (column, grid->columns) {
            int rank = grid->style.named || column->metric ? 0 : 1 + (minor_last && column_is_minor(column->name));
            if (rank == round && column->qualities && (grid->style.named || !is_unsupported(column))) {
                ARRAY_PUSH(chosen, column);
                minor_last |= grid->style.live && column->metric;
            }
        }
    return chosen;
}

/* Returns at least 1, unless there are no columns. */
static size_t count_fitting(GridColumn **columns, size_t count, size_t room)
{
    size_t fitting = 0;
    for (size_t used = 0; fitting < count; fitting++) {
        used += GAP + columns[fitting]->width;
        if (used > room)
            break;
    }
    return MIN(MAX(fitting, 1), count);
}

void grid_print(Grid *grid)
{
    if (grid->lines.count == 0)
        return;
    grid->terminal = terminal_size(stdout);
    write_times(grid);
    size_t keys_width = measure_keys(grid), columns = grid->terminal.columns;
    size_t room = columns == 0 ? SIZE_MAX : columns - MIN(keys_width, columns);
    GridColumns chosen = choose_columns(grid);
    if (write_headings(&chosen, /* narrow */ false) > room)
        write_headings(&chosen, /* narrow */ true);

    size_t done = count_fitting(chosen.items, chosen.count, room);
    print_columns(grid, chosen.items, done);

    /* The tables that follow need not repeat the lengths. */
    char *length_heading = STEAL(grid->key_headings[KEY_LENGTH]);
    for (size_t count; done < chosen.count; done += count) {
        count = count_fitting(chosen.items + done, chosen.count - done, columns - MIN(measure_keys(grid), columns));
        print_columns(grid, chosen.items + done, count);
    }
    grid->key_headings[KEY_LENGTH] = length_heading;
    free(chosen.items);
    drop_lines(grid);
}

void grid_explain(Grid *grid)
{
    SCOPED(strings_done) Strings names = {0};
    ARRAY_FOREACH (column, grid->columns) {
        if (grid->style.named || !is_unsupported(column) || column->explained)
            continue;
        if (lack_is_worth_telling(column->name, grid->scope))
            strings_add(&names, column->name);
        column->explained = true;
    }
    print_unsupported(&names);
    print_legend(grid->qualities_shown & ~grid->qualities_explained);
    grid->qualities_explained = grid->qualities_shown;
}
