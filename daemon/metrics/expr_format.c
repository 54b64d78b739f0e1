/* From an Expr to text. */
#include <ctype.h>
#include <math.h>

#include "lib/text.h"
#include "metrics/expr_tree.h"

typedef struct {
    const Expr *expr;
    const char *const *names;
    ARRAY(char) text;
} Printer;

static void put(Printer *printer, const char *text)
{
    for (; *text; text++)
        ARRAY_PUSH(printer->text, *text);
}

static void put_number(Printer *printer, double number)
{
    char text[32] = "NaN";
    for (int digits = 15; digits <= 17 && !isnan(number) && strtod(text, NULL) != number; digits++)
        snprintf(text, sizeof(text), "%.*g", digits, number);
    put(printer, text);
}

static bool reads_as_something_else(const char *name)
{
    return isdigit((unsigned char)name[name[0] == '.']) || text_equal(name, "if") || text_equal(name, "else") ||
           text_equal(name, "NaN") || text_equal(name, "duration_time");
}

static void put_name(Printer *printer, const char *name)
{
    if (reads_as_something_else(name))
        put(printer, "\\");
    for (; *name; name++) {
        if (*name != '/' && !is_name_character(*name))
            put(printer, "\\");
        ARRAY_PUSH(printer->text, *name == '/' ? '@' : *name);
    }
}

static void put_input(Printer *printer, int index)
{
    const ExprInput *input = expr_input(printer->expr, index);
    const char *function = input_function(input->kind);
    if (input->kind == INPUT_DURATION) {
        put(printer, "duration_time");
        return;
    }
    if (input->kind == INPUT_CPUS || input->kind == INPUT_LITERAL)
        put(printer, "#");
    if (function) {
        put(printer, function);
        put(printer, "(");
    }
    put_name(printer, printer->names && printer->names[index] ? printer->names[index] : input->name);
    if (function)
        put(printer, ")");
}

/* In parentheses if it binds more loosely than `level`. */
static void put_node(Printer *printer, int index, int level)
{
    const ExprNode *node = &printer->expr->nodes.items[index];
    const OpInfo *info = &op_info[node->op];
    if (info->level < level) {
        put(printer, "(");
        put_node(printer, index, LEVEL_IF);
        put(printer, ")");
    } else if (node->op == OP_NUMBER) {
        put_number(printer, node->number);
    } else if (node->op == OP_INPUT) {
        put_input(printer, node->input);
    } else if (node->op == OP_NEGATE) {
        put(printer, "-");
        put_node(printer, node->operands[0], LEVEL_NEGATE);
    } else if (node->op == OP_IF) {
        put_node(printer, node->operands[1], LEVEL_OR);
        put(printer, " if ");
        put_node(printer, node->operands[0], LEVEL_OR);
        put(printer, " else ");
        put_node(printer, node->operands[2], LEVEL_IF);
    } else if (info->level == LEVEL_ATOM) {
        put(printer, info->spelling);
        put(printer, "(");
        put_node(printer, node->operands[0], LEVEL_IF);
        put(printer, ", ");
        put_node(printer, node->operands[1], LEVEL_IF);
        put(printer, ")");
    } else {
        put_node(printer, node->operands[0], info->level);
        put(printer, (char[]){' ', info->spelling[0], ' ', '\0'});
        put_node(printer, node->operands[1], info->level + 1);
    }
}

char *expr_format(const Expr *expr, const char *const *names)
{
    Printer printer = {.expr = expr, .names = names};
    put_node(&printer, (int)expr->nodes.count - 1, LEVEL_IF);
    ARRAY_PUSH(printer.text, '\0');
    return printer.text.items;
}
