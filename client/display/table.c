#include "client/display/table.h"

#include <stdarg.h>

#include "client/display/terminal.h"
#include "lib/text.h"

#define GAP 2
/* On a narrow terminal, the width that the last column should get, and the least for the column that is narrowed. */
#define ROOM_FOR_THE_LAST 30
#define ROOM_FOR_NAMES 22

struct Table {
    const char *alignments;
    Abbreviator *abbreviate;
    Strings cells;
};

Table *table_new(const char *alignments)
{
    assert(*alignments);
    Table *table = xcalloc(1, sizeof(*table));
    table->alignments = alignments;
    return table;
}

void table_free(Table *table)
{
    if (!table)
        return;
    strings_done(&table->cells);
    free(table);
}

void table_add(Table *table, const char *format, ...)
{
    SCOPED(free) char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        text = NULL;
    va_end(arguments);
    ARRAY_PUSH(table->cells, text_printable(text ?: ""));
}

void table_add_list(Table *table, const char *const *texts)
{
    for (; *texts; texts++)
        ARRAY_PUSH(table->cells, text_printable(*texts));
}

void table_set_abbreviator(Table *table, Abbreviator *abbreviate)
{
    table->abbreviate = abbreviate;
}

/* If a table is too wide and its last column is text, narrows the widest other column, so that the last has room to
 * wrap in. Returns false if the table stays as it is. */
static bool fit(const char *alignments, int *widths, int room)
{
    int last = strlen(alignments) - 1, start = 0, widest = 0;
    for (int i = 0; i < last; i++) {
        start += widths[i] + GAP;
        widest = alignments[i] == 'l' && widths[i] > widths[widest] ? i : widest;
    }
    if (room == 0 || start + widths[last] <= room || alignments[last] != 'l')
        return false;
    int lacking = start + MIN(widths[last], ROOM_FOR_THE_LAST) - room;
    int given = MAX(MIN(lacking, widths[widest] - ROOM_FOR_NAMES), 0);
    if (room - (start - given) < MIN(widths[last], ROOM_FOR_THE_LAST / 3))
        return false;
    widths[widest] -= given;
    return true;
}

static void print_last(const Table *table, const char *cell, int column, int start, int room, FILE *out)
{
    if (column + GAP > start && column + GAP + (int)terminal_width(cell) <= room) {
        fprintf(out, "%*s%s\n", GAP, "", cell);
        return;
    }
    bool pushed = column > 0 && column + GAP > start;
    fprintf(out, "%s%*s", pushed ? "\n" : "", pushed ? start : start - column, "");
    SCOPED(free) char *abbreviated = table->abbreviate ? table->abbreviate(cell, room - start) : NULL;
    terminal_print_rest(out, start, abbreviated ?: cell);
}

void table_print(const Table *table, FILE *out)
{
    size_t columns = strlen(table->alignments);
    SCOPED(free) int *widths = xcalloc(columns, sizeof(int));
    for (size_t i = 0; i < table->cells.count; i++)
        widths[i % columns] = MAX(widths[i % columns], (int)terminal_width(table->cells.items[i]));
    int room = terminal_size(out).columns;
    bool fitted = fit(table->alignments, widths, room);

    /* Spaces are written only before text, so that no line ends with them. A cell that is too wide pushes the next. */
    int start = 0, column = 0;
    for (size_t i = 0; i < table->cells.count; i++) {
        const char *cell = table->cells.items[i];
        bool last = (i + 1) % columns == 0;
        if (*cell && last && fitted) {
            print_last(table, cell, column, start, room, out);
            start = 0;
            column = 0;
            continue;
        }
        int width = terminal_width(cell), place = start;
        if (table->alignments[i % columns] == 'r')
            place += widths[i % columns] - width;
        if (*cell) {
            int spaces = MAX(place - column, column > 0 ? GAP : 0);
            fprintf(out, "%*s%s", spaces, "", cell);
            column += spaces + width;
        }
        start += widths[i % columns] + GAP;
        if (last || i + 1 == table->cells.count) {
            fputc('\n', out);
            start = 0;
            column = 0;
        }
    }
}
