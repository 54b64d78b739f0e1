#include "symbols/table.h"

#define MAX_NAME_BYTES (1 << 30)
#define MAX_LINE_BYTES (1 << 18)
#define MAX_TEXT_BYTES (256 << 20)
/* How far back to look for a symbol that has others inside it. */
#define MAX_NESTED 16
/* kallsyms gives no sizes, and no function is longer than this. */
#define MAX_KERNEL_FUNCTION_BYTES (1 << 18)

void table_add(SymbolTable *table, uint64_t start, uint64_t end, const char *name, uint32_t rank)
{
    if (table->names.count >= MAX_NAME_BYTES || end <= start || !*name)
        return;
    ARRAY_PUSH(table->symbols, (Symbol){start, end, table->names.count, rank});
    buffer_add_bytes(&table->names, name, strlen(name) + 1);
    table->sorted = false;
}

static int compare_symbols(const void *left, const void *right)
{
    const Symbol *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

const char *table_find(SymbolTable *table, uint64_t address)
{
    if (table->symbols.count == 0)
        return NULL;
    if (!table->sorted)
        qsort(table->symbols.items, table->symbols.count, sizeof(Symbol), compare_symbols);
    table->sorted = true;
    size_t low = 0, high = table->symbols.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (table->symbols.items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    const Symbol *found = NULL;
    for (size_t i = low; i-- > 0 && low - i <= MAX_NESTED;) {
        const Symbol *symbol = &table->symbols.items[i];
        if (address < symbol->end && (!found || (table->by_rank && symbol->rank > found->rank)))
            found = symbol;
    }
    return found ? table->names.items + found->name : NULL;
}

void table_done(SymbolTable *table)
{
    free(table->symbols.items);
    buffer_done(&table->names);
}

static void read_lines(SymbolTable *table, int fd, int64_t *offset, void (*add)(SymbolTable *, char *line))
{
    static char text[MAX_LINE_BYTES];
    size_t held = 0;
    while (*offset < MAX_TEXT_BYTES) {
        ssize_t got = pread(fd, text + held, sizeof(text) - held, *offset + held);
        if (got <= 0)
            return;
        char *line = text, *end = text + held + got;
        for (char *newline; (newline = memchr(line, '\n', end - line)); line = newline + 1) {
            *newline = '\0';
            add(table, line);
        }
        *offset += line - text;
        held = end - line;
        memmove(text, line, held);
    }
}

/* ffffffff81000000 T _stext\t[module] */
static void add_kernel_line(SymbolTable *table, char *line)
{
    uint64_t start = strtoull(line, &line, 16);
    if (start == 0 || line[0] != ' ' || !line[1] || !strchr("tTwW", line[1]) || line[2] != ' ')
        return;
    char *name = line + 3;
    *strchrnul(name, '\t') = '\0';
    table_add(table, start, start + MAX_KERNEL_FUNCTION_BYTES, name, (line[1] == 'T') + 2 * (name[0] != '_'));
}

void table_read_kallsyms(SymbolTable *table, int fd)
{
    read_lines(table, fd, &(int64_t){0}, add_kernel_line);
}

/* START SIZE NAME. A later line replaces an earlier one. */
static void add_perf_map_line(SymbolTable *table, char *line)
{
    uint64_t start = strtoull(line, &line, 16), size = strtoull(line, &line, 16);
    if (*line == ' ')
        table_add(table, start, start + size, line + 1, table->symbols.count);
}

static uint64_t hash_before(int fd, int64_t offset)
{
    static unsigned char bytes[MAX_LINE_BYTES];
    size_t wanted = MIN(offset, (int64_t)sizeof(bytes));
    ssize_t got = pread(fd, bytes, wanted, offset - wanted);
    uint64_t hash = 0;
    for (ssize_t i = 0; i < got; i++)
        hash = (hash ^ bytes[i]) * UINT64_C(0x100000001b3);
    return hash;
}

void table_update_from_perf_map(SymbolTable *table, int fd, ReadPosition *position)
{
    if (hash_before(fd, position->offset) != position->hash)
        table->symbols.count = table->names.count = position->offset = 0;
    table->by_rank = true;
    read_lines(table, fd, &position->offset, add_perf_map_line);
    position->hash = hash_before(fd, position->offset);
}
