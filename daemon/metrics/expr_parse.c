/* From text to an Expr. Each parse_ function returns a node's index, or an error. */
#include <ctype.h>
#include <math.h>

#include "lib/nearest.h"
#include "lib/text.h"
#include "metrics/expr_tree.h"

typedef struct {
    Expr *expr;
    const char *text, *at;
    int depth;
    Error *error;
} ExprParser;

static int parse_level(ExprParser *parser, int level);

bool is_name_character(char character)
{
    return isalnum((unsigned char)character) || (character && strchr("_.:?", character));
}

const char *input_function(InputKind kind)
{
    static const char *const functions[INPUT_CPUID + 1] = {
        [INPUT_SOURCE_COUNT] = "source_count", [INPUT_HAS_EVENT] = "has_event", [INPUT_CPUID] = "strcmp_cpuid_str"};
    return functions[kind];
}

static void skip_spaces(ExprParser *parser)
{
    while (isspace((unsigned char)*parser->at))
        parser->at++;
}

static int expected(ExprParser *parser, const char *what)
{
    skip_spaces(parser);
    if (!*parser->at)
        return error_set(parser->error, ERROR_USAGE, "expected %s at the end of the expression", what);
    return error_set(parser->error, ERROR_USAGE, "expected %s at character %td, before '%.24s'", what,
                     parser->at - parser->text + 1, parser->at);
}

/* Intel's tables leave some = unescaped between an event's two @. */
static size_t word_length(const char *text)
{
    size_t length = 0;
    for (bool in_terms = false;;) {
        in_terms ^= text[length] == '@';
        if (text[length] == '\\' && text[length + 1])
            length += 2;
        else if (is_name_character(text[length]) || text[length] == '@' || (in_terms && text[length] == '='))
            length++;
        else
            return length;
    }
}

/* Takes a sign, or a whole word. */
static bool take(ExprParser *parser, const char *token)
{
    skip_spaces(parser);
    const char *rest = *parser->at == *token ? text_after(parser->at, token) : NULL;
    if (!rest || (isalpha((unsigned char)*token) && word_length(rest) > 0))
        return false;
    parser->at = rest;
    return true;
}

/* The next word without its escapes, or NULL if there is none. */
static char *take_name(ExprParser *parser)
{
    skip_spaces(parser);
    size_t length = word_length(parser->at);
    if (length == 0)
        return NULL;
    char *name = xcalloc(length + 1, 1), *out = name;
    for (const char *end = parser->at + length; parser->at < end; parser->at++) {
        if (*parser->at == '\\')
            *out++ = *++parser->at;
        else
            *out++ = *parser->at == '@' ? '/' : *parser->at;
    }
    return name;
}

/* Names may start with a digit, so a number must fill its word. As in perf, 0x10 is a name. */
static bool take_number(ExprParser *parser, double *ret)
{
    const char *at = parser->at;
    if (!isdigit((unsigned char)at[at[0] == '.']) || tolower((unsigned char)at[1]) == 'x')
        return false;
    char *end;
    *ret = strtod(at, &end);
    if (word_length(end) > 0 || !isfinite(*ret))
        return false;
    parser->at = end;
    return true;
}

static int parse_enclosed(ExprParser *parser, const char *closing, const char *expectation)
{
    int node = parse_level(parser, LEVEL_IF);
    return node < 0 || take(parser, closing) ? node : expected(parser, expectation);
}

static int parse_two_arguments(ExprParser *parser, Op op)
{
    int first = parse_enclosed(parser, ",", "an operator or ','");
    if (first < 0)
        return first;
    int second = parse_enclosed(parser, ")", "an operator or ')'");
    return second < 0 ? second : expr_add_op(parser->expr, op, (int[3]){first, second}, parser->error);
}

static int parse_name_argument(ExprParser *parser, InputKind kind)
{
    SCOPED(free) char *name = take_name(parser);
    if (!name)
        return expected(parser, "a name");
    return take(parser, ")") ? expr_add_input(parser->expr, kind, name, parser->error) : expected(parser, "')'");
}

static int parse_call(ExprParser *parser, const char *function)
{
    for (Op op = OP_MIN; op < OP_COUNT; op++)
        if (text_equal(function, op_info[op].spelling))
            return parse_two_arguments(parser, op);
    for (InputKind kind = INPUT_NAME; kind <= INPUT_CPUID; kind++)
        if (text_equal(function, input_function(kind)))
            return parse_name_argument(parser, kind);

    Nearest nearest = {.typed = function};
    for (Op op = OP_MIN; op < OP_COUNT; op++)
        nearest_offer(&nearest, op_info[op].spelling);
    for (InputKind kind = INPUT_NAME; kind <= INPUT_CPUID; kind++)
        if (input_function(kind))
            nearest_offer(&nearest, input_function(kind));
    nearest_error(&nearest, "function", parser->error);
    return ERROR_USAGE;
}

static int parse_literal(ExprParser *parser)
{
    SCOPED(free) char *name = word_length(parser->at) > 0 ? take_name(parser) : NULL;
    if (!name)
        return expected(parser, "a name right after '#'");
    for (char *letter = name; *letter; letter++)
        *letter = tolower((unsigned char)*letter);
    return expr_add_input(parser->expr, text_equal(name, "num_cpus") ? INPUT_CPUS : INPUT_LITERAL, name, parser->error);
}

static int parse_operand(ExprParser *parser)
{
    if (take(parser, "-")) {
        int operand = parse_level(parser, LEVEL_NEGATE);
        return operand < 0 ? operand : expr_add_op(parser->expr, OP_NEGATE, (int[3]){operand}, parser->error);
    }
    if (take(parser, "("))
        return parse_enclosed(parser, ")", "an operator or ')'");
    if (take(parser, "#"))
        return parse_literal(parser);
    double number = NAN;
    if (take(parser, "NaN") || take_number(parser, &number))
        return expr_add_number(parser->expr, number, parser->error);
    if (take(parser, "duration_time"))
        return expr_add_input(parser->expr, INPUT_DURATION, "duration_time", parser->error);

    ExprParser ahead = *parser;
    SCOPED(free) char *name = take(&ahead, "if") || take(&ahead, "else") ? NULL : take_name(parser);
    if (!name)
        return expected(parser, "a number, a name or '('");
    return take(parser, "(") ? parse_call(parser, name) : expr_add_input(parser->expr, INPUT_NAME, name, parser->error);
}

static int parse_condition(ExprParser *parser, int chosen)
{
    int condition = parse_level(parser, LEVEL_OR);
    if (condition < 0)
        return condition;
    if (!take(parser, "else"))
        return expected(parser, "an operator or 'else'");
    int other = parse_level(parser, LEVEL_IF);
    return other < 0 ? other : expr_add_op(parser->expr, OP_IF, (int[3]){condition, chosen, other}, parser->error);
}

/* The next operator if it binds at least as tightly as `level`, else OP_COUNT. */
static Op take_operator(ExprParser *parser, int level)
{
    for (Op op = OP_IF; op <= OP_MODULO; op++)
        if (op_info[op].level >= level && take(parser, op_info[op].spelling))
            return op;
    return OP_COUNT;
}

static int parse_operation(ExprParser *parser, Op op, int left)
{
    if (op == OP_IF)
        return parse_condition(parser, left);
    int right = parse_level(parser, op_info[op].level + 1);
    return right < 0 ? right : expr_add_op(parser->expr, op, (int[3]){left, right}, parser->error);
}

static int parse_level(ExprParser *parser, int level)
{
    /* One level of the tree can take two here: an operator's operand, and the parentheses around it. */
    if (parser->depth > 2 * EXPR_MAX_DEPTH + 2)
        return expr_too_deep(parser->error);
    parser->depth++;
    int node = parse_operand(parser);
    while (node >= 0) {
        Op op = take_operator(parser, level);
        if (op == OP_COUNT)
            break;
        node = parse_operation(parser, op, node);
    }
    parser->depth--;
    return node;
}

int expr_parse(const char *text, Expr **ret, Error *error)
{
    if (strlen(text) > EXPR_MAX_LENGTH)
        return error_set(error, ERROR_LIMIT, "the expression is longer than %d characters", EXPR_MAX_LENGTH);
    SCOPED(expr_free) Expr *expr = xcalloc(1, sizeof(*expr));
    ExprParser parser = {.expr = expr, .text = text, .at = text, .error = error};
    int r = parse_level(&parser, LEVEL_IF);
    if (r < 0)
        return r;
    skip_spaces(&parser);
    if (*parser.at)
        return expected(&parser, "an operator");
    *ret = STEAL(expr);
    return 0;
}
