/* The user's metric files as a whole. */
#include "lib/nearest.h"
#include "lib/text.h"
#include "metrics/catalog.h"

/* Each session's start binds every metric, to see which of them its events give. */
#define MAX_TERMS_IN_ALL 1000000
#define BEING_MEASURED SIZE_MAX

/* Visits each formula once, however often others name it. */
typedef struct {
    const MetricCatalog *catalog;
    const Map *symbols;
    size_t *terms; /* For each of the catalog's symbols; 0 until it is visited. */
} FormulaWalk;

/* Returns the number of terms once the formulas that it names are expanded. An error names `blamed`, the last symbol on
 * the path that comes from a user's file. */
static int count_terms(const FormulaWalk *walk, const MetricSymbol *symbol, const MetricSymbol *blamed, int depth,
                       Error *error)
{
    if (!symbol || !symbol->formula)
        return 1;
    blamed = symbol->place ? symbol : blamed;
    size_t *terms = &walk->terms[symbol - walk->catalog->symbols.items];
    if (*terms == BEING_MEASURED)
        return error_set(error, ERROR_USAGE, "%s: '%s' is defined in terms of itself", blamed->place, blamed->name);
    if (*terms > 0)
        return (int)*terms;
    if (depth > EXPR_MAX_DEPTH) {
        expr_too_deep(error);
        return error_prefix(error, "%s: on the way to '%s', ", blamed->place, blamed->name);
    }

    *terms = BEING_MEASURED;
    SCOPED(free) size_t *input_terms = xcalloc(expr_input_count(symbol->formula), sizeof(*input_terms));
    for (size_t i = 0; i < expr_input_count(symbol->formula); i++) {
        const ExprInput *input = expr_input(symbol->formula, i);
        const MetricSymbol *named = input->kind == INPUT_NAME ? metric_symbol_find(walk->symbols, input->name) : NULL;
        int r = count_terms(walk, named, blamed, depth + 1, error);
        if (r < 0)
            return r;
        input_terms[i] = r;
    }
    *terms = expr_terms(symbol->formula, input_terms);
    if (*terms > EXPR_MAX_NODES)
        return error_set(error, ERROR_LIMIT, "%s: '%s' has more than %d terms, with the formulas that it names",
                         blamed->place, blamed->name, EXPR_MAX_NODES);
    return (int)*terms;
}

static int check_formulas(const MetricCatalog *catalog, const Family *family, Error *error)
{
    SCOPED(map_done) Map symbols = metric_catalog_symbols(catalog, family);
    SCOPED(free) size_t *terms = xcalloc(catalog->symbols.count, sizeof(*terms));
    FormulaWalk walk = {catalog, &symbols, terms};
    int total = 0;
    ARRAY_FOREACH (symbol, catalog->symbols) {
        if (!symbol->place || map_get_named(&symbols, symbol->name) != symbol)
            continue;
        int r = count_terms(&walk, symbol, symbol, 0, error);
        if (r < 0)
            return r;
        total += r;
        if (total > MAX_TERMS_IN_ALL)
            return error_set(error, ERROR_LIMIT, "%s: the formulas up to here have more than %d terms in all",
                             symbol->place, MAX_TERMS_IN_ALL);
    }
    return 0;
}

static int check_family_name(const MetricCatalog *catalog, const char *name, Error *error)
{
    Nearest nearest = {.typed = name};
    ARRAY_FOREACH (family, catalog->families) {
        if (text_equal(family->name, name) || strings_contain(&family->like, name))
            return 0;
        nearest_offer(&nearest, family->name);
    }
    return nearest_error(&nearest, "family", error);
}

int metric_catalog_check(const MetricCatalog *catalog, Error *error)
{
    SCOPED(map_done) Map defined = {0};
    ARRAY_FOREACH (symbol, catalog->symbols)
        map_put_named(&defined, symbol->name, symbol);
    ARRAY_FOREACH (info, catalog->metrics)
        if (!metric_symbol_find(&defined, info->name))
            return error_set(error, ERROR_USAGE, "%s:%d: [metric %s] has no expression", info->source, info->line,
                             info->name);
    ARRAY_FOREACH (symbol, catalog->symbols)
        ARRAY_FOREACH (name, symbol->families)
            if (symbol->place && check_family_name(catalog, *name, error) < 0)
                return error_prefix(error, "%s: ", symbol->place);
    int r = check_formulas(catalog, NULL, error);
    for (size_t i = 0; r >= 0 && i < catalog->families.count; i++)
        r = check_formulas(catalog, &catalog->families.items[i], error);
    return r;
}
