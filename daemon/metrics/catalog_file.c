/* The format of metric files: sections of NAME = VALUE. inih is not used because it cuts lines at 200 characters,
 * where formulas pass 1,000, and takes a line that starts with #smt_on for a comment. */
#include <ctype.h>

#include "events/syntax.h"
#include "lib/nearest.h"
#include "lib/text.h"
#include "metrics/catalog.h"
#include "metrics/literals.h"

#define MAX_SYMBOLS 5000
#define MAX_FAMILIES 64
#define MAX_WORDS 32
#define MAX_NAME_LENGTH 128
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

typedef enum {
    SECTION_FORMULAS = METRIC_SYMBOL_FORMULA,
    SECTION_EVENTS = METRIC_SYMBOL_EVENT,
    SECTION_UNSUPPORTED = METRIC_SYMBOL_UNSUPPORTED,
    SECTION_METRIC,
    SECTION_FAMILY,
    SECTION_NONE,
} Section;

typedef struct {
    MetricCatalog *catalog;
    const char *path;
    int line; /* Where the statement in hand began. */
    Section section;
    Strings arguments; /* The words of the section's heading, after the first. */
    Strings keys;      /* Those that the section has had. */
    MetricInfo *metric;
    Family *family;
} MetricFileReader;

static void metric_file_reader_done(MetricFileReader *reader)
{
    strings_done(&reader->arguments);
    strings_done(&reader->keys);
}
DEFINE_SCOPED_VALUE(MetricFileReader, metric_file_reader_done)

static int check_name(const char *name, Error *error)
{
    size_t length = strspn(name, LETTERS "0123456789_.-");
    if (length == 0 || name[length] || name[length - 1] == '.' || length > MAX_NAME_LENGTH)
        return error_set(error, ERROR_USAGE, "'%.140s' is not a name; use up to %d letters, digits, '_', '.' and '-'",
                         name, MAX_NAME_LENGTH);
    return 0;
}

static int check_literals(const Expr *formula, Error *error)
{
    for (size_t i = 0; i < expr_input_count(formula); i++) {
        const ExprInput *input = expr_input(formula, i);
        if (input->kind == INPUT_LITERAL && literal_find(input->name, error) < 0)
            return ERROR_UNKNOWN_NAME;
    }
    return 0;
}

/* The language takes page-faults for a subtraction, which is seldom what was meant. */
static int check_hyphens(const char *text, Error *error)
{
    for (const char *hyphen = text; (hyphen = strchr(hyphen, '-')); hyphen++) {
        const char *start = hyphen;
        while (start > text && isalnum((unsigned char)start[-1]))
            start--;
        int before = (int)(hyphen - start), after = (int)strspn(hyphen + 1, LETTERS);
        if (isalpha((unsigned char)*start) && after > 0)
            return error_set(error, ERROR_USAGE, "write %.*s\\-%.*s for a name, or %.*s - %.*s for a subtraction",
                             before, start, after, hyphen + 1, before, start, after, hyphen + 1);
    }
    return 0;
}

static int read_formula(const char *text, Expr **ret, Error *error)
{
    int r = expr_parse(text, ret, error);
    if (r == ERROR_USAGE && strchr(text, '/') && (strchr(text, '=') || text[strlen(text) - 1] == '/')) {
        error_prefix(error, "an event is written cpu@event\\=0x51\\,umask\\=1@ here, or named under [events]: ");
        return r;
    }
    if (r >= 0)
        r = check_hyphens(text, error);
    if (r < 0)
        return r;
    return check_literals(*ret, error);
}

static int define(MetricFileReader *reader, MetricSymbolKind kind, const char *name, const char *value, Error *error)
{
    if (reader->catalog->symbols.count >= MAX_SYMBOLS)
        return error_set(error, ERROR_LIMIT, "the metric files define more than %d names", MAX_SYMBOLS);
    if (check_name(name, error) < 0)
        return ERROR_USAGE;
    if (!*value)
        return error_set(error, ERROR_USAGE, "'%s' has no value", name);
    MetricSymbol *symbol =
        ARRAY_PUSH(reader->catalog->symbols,
                   (MetricSymbol){.kind = kind,
                                  .name = lower_case(name),
                                  .place = reader->path ? xasprintf("%s:%d", reader->path, reader->line) : NULL});
    if (reader->section != SECTION_METRIC)
        ARRAY_FOREACH (family, reader->arguments)
            ARRAY_PUSH(symbol->families, lower_case(*family));
    if (kind != METRIC_SYMBOL_FORMULA) {
        symbol->text = xstrdup(value);
        return 0;
    }
    return read_formula(value, &symbol->formula, error);
}

/* One of two words, as false and true. */
static int read_switch(const char *key, const char *value, const char *off, const char *on, bool *ret, Error *error)
{
    *ret = strcasecmp(value, on) == 0;
    if (!*ret && strcasecmp(value, off) != 0)
        return error_set(error, ERROR_USAGE, "%s is '%s' or '%s', not '%.100s'", key, off, on, value);
    return 0;
}

static int read_words(Strings *words, const char *text, Error *error)
{
    strings_split(words, text, " \t,");
    return words->count > MAX_WORDS ? error_set(error, ERROR_LIMIT, "the list has more than %d words", MAX_WORDS) : 0;
}

static int read_sets(MetricInfo *metric, const char *value, Error *error)
{
    if (read_words(&metric->sets, value, error) < 0)
        return ERROR_LIMIT;
    ARRAY_FOREACH (set, metric->sets)
        if (check_name(*set, error) < 0)
            return ERROR_USAGE;
    return 0;
}

static int read_metric_key(MetricFileReader *reader, const char *key, const char *value, Error *error)
{
    enum {
        EXPRESSION,
        DESCRIPTION,
        UNIT,
        SETS,
        SCOPE,
        GROUP,
        OPTIONAL
    };
    static const char *const keys[] = {"expression", "description", "unit", "sets", "scope", "group", "optional", NULL};
    MetricInfo *metric = reader->metric;
    int index = nearest_choose(key, keys, "key", error);
    switch (index) {
    case EXPRESSION:
        return define(reader, METRIC_SYMBOL_FORMULA, metric->name, value, error);
    case DESCRIPTION:
        free(EXCHANGE(metric->description, xstrdup(value)));
        return 0;
    case UNIT:
        free(EXCHANGE(metric->unit, xstrdup(value)));
        return 0;
    case SETS:
        return read_sets(metric, value, error);
    case SCOPE:
        return read_switch(key, value, "any", "tasks", &metric->tasks_only, error);
    case GROUP:
        return read_switch(key, value, "yes", "no", &metric->apart, error);
    case OPTIONAL:
        return read_switch(key, value, "no", "yes", &metric->optional, error);
    default:
        return index;
    }
}

static int read_family_key(Family *family, const char *key, const char *value, Error *error)
{
    enum {
        TITLE,
        CPUID,
        LIKE
    };
    int index = nearest_choose(key, (const char *const[]){"title", "cpuid", "like", NULL}, "key", error);
    if (index == TITLE)
        free(EXCHANGE(family->title, xstrdup(value)));
    else if (index >= 0)
        return read_words(index == CPUID ? &family->cpuids : &family->like, value, error);
    return index;
}

/* Cuts the white space from both ends, in place. */
static char *trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    for (char *end = text + strlen(text); end > text && isspace((unsigned char)end[-1]);)
        *--end = '\0';
    return text;
}

static char *unquote(char *text)
{
    size_t length = strlen(text);
    if (length < 2 || !strchr("\"'", text[0]) || text[length - 1] != text[0])
        return text;
    text[length - 1] = '\0';
    return text + 1;
}

static int read_assignment(MetricFileReader *reader, char *statement, Error *error)
{
    char *equals = strchr(statement, '=');
    if (!equals)
        return error_set(error, ERROR_USAGE,
                         "expected [SECTION] or NAME = VALUE, not '%.40s'; indent a line to continue the one before",
                         statement);
    *equals = '\0';
    SCOPED(free) char *key = lower_case(trim(statement));
    const char *value = unquote(trim(equals + 1));
    if (reader->section == SECTION_NONE)
        return error_set(error, ERROR_USAGE, "'%.100s' comes before any section; begin with [metric NAME]", key);
    if (strings_contain(&reader->keys, key))
        return error_set(error, ERROR_USAGE, "'%s' is set twice in this section", key);
    strings_add(&reader->keys, key);
    if (reader->section == SECTION_METRIC)
        return read_metric_key(reader, key, value, error);
    if (reader->section == SECTION_FAMILY)
        return read_family_key(reader->family, key, value, error);
    return define(reader, (MetricSymbolKind)reader->section, key, value, error);
}

/* The user's metric replaces a shipped one of its name, and keeps its place in that one's sets. */
static int begin_metric(MetricFileReader *reader, const char *name, Error *error)
{
    MetricInfo fresh = {.line = reader->line, .scale = 1};
    reader->metric = metric_catalog_find(reader->catalog, name);
    if (!reader->metric) {
        if (reader->catalog->metrics.count >= MAX_SYMBOLS)
            return error_set(error, ERROR_LIMIT, "the metric files define more than %d metrics", MAX_SYMBOLS);
        reader->metric = ARRAY_PUSH(reader->catalog->metrics, fresh);
    } else if (text_equal(reader->metric->source, SOURCE_SHIPPED)) {
        fresh.sets = EXCHANGE(reader->metric->sets, (Strings){0});
        metric_info_done(reader->metric);
    } else {
        return error_set(error, ERROR_USAGE, "the metric '%s' is already defined in %s", name, reader->metric->source);
    }
    fresh.name = xstrdup(name);
    fresh.description = xstrdup("");
    fresh.unit = xstrdup("");
    fresh.source = xstrdup(reader->path ? reader->path : SOURCE_SHIPPED);
    *reader->metric = fresh;
    return 0;
}

static int read_heading(MetricFileReader *reader, char *statement, Error *error)
{
    static const char *const sections[] = {"formulas", "events", "unsupported", "metric", "family", NULL};
    char *end = strchr(statement, ']');
    if (!end || end[1])
        return error_set(error, ERROR_USAGE, "a section's heading must end with ']'");
    *end = '\0';
    char *first = trim(statement + 1), *rest = first + strcspn(first, " \t");
    metric_file_reader_done(reader);
    if (read_words(&reader->arguments, rest, error) < 0)
        return ERROR_LIMIT;
    *rest = '\0';
    SCOPED(free) char *word = lower_case(first);
    int section = nearest_choose(word, sections, "section", error);
    if (section < 0)
        return section;
    reader->section = section;
    if (section != SECTION_METRIC && section != SECTION_FAMILY)
        return 0;
    if (reader->arguments.count != 1)
        return error_set(error, ERROR_USAGE, "expected one name, as in [%s NAME]", word);
    const char *name = reader->arguments.items[0];
    if (check_name(name, error) < 0)
        return ERROR_USAGE;
    if (section == SECTION_METRIC)
        return begin_metric(reader, name, error);
    if (reader->catalog->families.count >= MAX_FAMILIES)
        return error_set(error, ERROR_LIMIT, "the metric files define more than %d families", MAX_FAMILIES);
    reader->family = ARRAY_PUSH(reader->catalog->families, (Family){.name = lower_case(name), .title = xstrdup(name)});
    return 0;
}

/* An indented line that starts with a literal, such as #smt_on, continues a formula and is no comment. */
static bool is_comment(const char *line, size_t indent)
{
    return *line == ';' || (*line == '#' && (indent == 0 || !literal_begins(line + 1)));
}

/* A # or ; between spaces starts a comment. */
static void cut_comment(char *line)
{
    for (char *at = strpbrk(line, "#;"); at; at = strpbrk(at + 1, "#;")) {
        if (at > line && isspace((unsigned char)at[-1]) && (!at[1] || isspace((unsigned char)at[1]))) {
            *at = '\0';
            return;
        }
    }
}

/* The lines of a file without blanks and comments. */
typedef struct {
    char *rest;
    int number;
    char *text; /* NULL at the end. */
    size_t indent;
} Lines;

static void next_line(Lines *lines)
{
    while (lines->rest) {
        char *line = lines->rest, *end = line + strcspn(line, "\r\n");
        lines->rest = *end ? end + 1 + (end[0] == '\r' && end[1] == '\n') : NULL;
        *end = '\0';
        lines->number++;
        lines->indent = strspn(line, " \t");
        cut_comment(line);
        lines->text = trim(line);
        if (*lines->text && !is_comment(lines->text, lines->indent))
            return;
    }
    lines->text = NULL;
}

/* Joins to a line those after it that are indented further. The result is shorter, so it is made in place. */
static char *next_statement(Lines *lines)
{
    char *statement = lines->text, *end = statement + strlen(statement);
    size_t indent = lines->indent;
    for (next_line(lines); *statement != '[' && lines->text && lines->indent > indent; next_line(lines)) {
        size_t length = strlen(lines->text);
        *end++ = ' ';
        end = (char *)memmove(end, lines->text, length + 1) + length;
    }
    return statement;
}

int metric_catalog_read(MetricCatalog *catalog, const char *path, const char *text, Error *error)
{
    SCOPED(free) char *copy = xstrdup(text_after(text, UTF8_MARK) ?: text);
    SCOPED(metric_file_reader_done)
    MetricFileReader reader = {.catalog = catalog, .path = path, .section = SECTION_NONE};
    Lines lines = {.rest = copy};
    for (next_line(&lines); lines.text;) {
        reader.line = lines.number;
        char *statement = next_statement(&lines);
        int r;
        SCOPED(free) char *valid = path ? text_utf8(statement) : NULL;
        if (valid && !text_equal(valid, statement))
            r = error_set(error, ERROR_USAGE, NOT_UTF8);
        else if (*statement == '[')
            r = read_heading(&reader, statement, error);
        else
            r = read_assignment(&reader, statement, error);
        if (r < 0) {
            error_prefix(error, "%s:%d: ", path ? path : SOURCE_SHIPPED, reader.line);
            return r;
        }
    }
    return 0;
}
