/* Building, evaluating and rewriting expressions. */
#include <math.h>

#include "lib/text.h"
#include "metrics/expr_tree.h"

const OpInfo op_info[OP_COUNT] = {
    [OP_NUMBER] = {"", LEVEL_ATOM, 0},
    [OP_INPUT] = {"", LEVEL_ATOM, 0},
    [OP_IF] = {"if", LEVEL_IF, 3},
    [OP_OR] = {"|", LEVEL_OR, 2},
    [OP_XOR] = {"^", LEVEL_XOR, 2},
    [OP_AND] = {"&", LEVEL_AND, 2},
    [OP_LESS] = {"<", LEVEL_COMPARE, 2},
    [OP_GREATER] = {">", LEVEL_COMPARE, 2},
    [OP_ADD] = {"+", LEVEL_SUM, 2},
    [OP_SUBTRACT] = {"-", LEVEL_SUM, 2},
    [OP_MULTIPLY] = {"*", LEVEL_PRODUCT, 2},
    [OP_DIVIDE] = {"/", LEVEL_PRODUCT, 2},
    [OP_MODULO] = {"%", LEVEL_PRODUCT, 2},
    [OP_NEGATE] = {"-", LEVEL_NEGATE, 1},
    [OP_MIN] = {"min", LEVEL_ATOM, 2},
    [OP_MAX] = {"max", LEVEL_ATOM, 2},
    [OP_D_RATIO] = {"d_ratio", LEVEL_ATOM, 2},
};

void expr_free(Expr *expr)
{
    if (!expr)
        return;
    ARRAY_FOREACH (input, expr->inputs)
        free(input->name);
    free(expr->inputs.items);
    free(expr->nodes.items);
    free(expr);
}

size_t expr_input_count(const Expr *expr)
{
    return expr->inputs.count;
}

const ExprInput *expr_input(const Expr *expr, size_t index)
{
    return &expr->inputs.items[index];
}

size_t expr_terms(const Expr *expr, const size_t *input_terms)
{
    size_t terms = 0;
    ARRAY_FOREACH (node, expr->nodes)
        terms += node->op == OP_INPUT ? input_terms[node->input] : 1;
    return terms;
}

int expr_too_deep(Error *error)
{
    return error_set(error, ERROR_LIMIT, "the expression is more than %d operations deep", EXPR_MAX_DEPTH);
}

static int add_node(Expr *expr, ExprNode node, Error *error)
{
    if (node.height > EXPR_MAX_DEPTH)
        return expr_too_deep(error);
    if (expr->nodes.count >= EXPR_MAX_NODES)
        return error_set(error, ERROR_LIMIT, "the expression has more than %d terms", EXPR_MAX_NODES);
    ARRAY_PUSH(expr->nodes, node);
    return (int)expr->nodes.count - 1;
}

int expr_add_number(Expr *expr, double number, Error *error)
{
    return add_node(expr, (ExprNode){.op = OP_NUMBER, .number = number}, error);
}

int expr_add_input(Expr *expr, InputKind kind, const char *name, Error *error)
{
    if (strlen(name) > EXPR_MAX_NAME)
        return error_set(error, ERROR_LIMIT, "the name '%.40s...' is longer than %d characters", name, EXPR_MAX_NAME);
    size_t index = 0;
    while (index < expr->inputs.count &&
           (expr->inputs.items[index].kind != kind || !text_equal(expr->inputs.items[index].name, name)))
        index++;
    if (index == EXPR_MAX_INPUTS)
        return error_set(error, ERROR_LIMIT, "the expression has more than %d inputs", EXPR_MAX_INPUTS);
    if (index == expr->inputs.count)
        ARRAY_PUSH(expr->inputs, (ExprInput){kind, xstrdup(name)});
    return add_node(expr, (ExprNode){.op = OP_INPUT, .input = (int)index}, error);
}

int expr_add_op(Expr *expr, Op op, const int *operands, Error *error)
{
    ExprNode node = {.op = op};
    for (int i = 0; i < op_info[op].arity; i++) {
        node.operands[i] = operands[i];
        node.height = MAX(node.height, expr->nodes.items[operands[i]].height + 1);
    }
    return add_node(expr, node, error);
}

/* An operand that is unknown, or has overflowed, makes the result unknown, even where C would pick the other one,
 * answer "false" or divide it down to 0. */
static double apply(Op op, double a, double b)
{
    if (!isfinite(a) || !isfinite(b))
        return NAN;
    switch (op) {
    case OP_OR:
        return a != 0 || b != 0;
    case OP_XOR:
        return (a != 0) != (b != 0);
    case OP_AND:
        return a != 0 && b != 0;
    case OP_LESS:
        return a < b;
    case OP_GREATER:
        return a > b;
    case OP_ADD:
        return a + b;
    case OP_SUBTRACT:
        return a - b;
    case OP_MULTIPLY:
        return a * b;
    case OP_DIVIDE:
        return b == 0 ? NAN : a / b;
    case OP_MODULO:
        return fmod(trunc(a), trunc(b));
    case OP_MIN:
        return MIN(a, b);
    case OP_MAX:
        return MAX(a, b);
    case OP_D_RATIO:
        return b == 0 ? 0 : a / b;
    default:
        return NAN;
    }
}

static double evaluate(const ExprNode *nodes, int index, const double *inputs)
{
    const ExprNode *node = &nodes[index];
    if (node->op == OP_INPUT)
        return inputs[node->input];
    if (node->op == OP_NUMBER)
        return node->number;
    double first = evaluate(nodes, node->operands[0], inputs);
    if (node->op == OP_NEGATE)
        return -first;
    if (node->op == OP_IF)
        return !isfinite(first) ? NAN : evaluate(nodes, node->operands[first != 0 ? 1 : 2], inputs);
    return apply(node->op, first, evaluate(nodes, node->operands[1], inputs));
}

static double finite_or_unknown(double value)
{
    /* Adding 0 turns -0 into 0. */
    return isfinite(value) ? value + 0.0 : NAN;
}

double expr_evaluate(const Expr *expr, const double *inputs)
{
    return finite_or_unknown(evaluate(expr->nodes.items, (int)expr->nodes.count - 1, inputs));
}

ExprRewrite expr_rewrite_begin(void)
{
    return (ExprRewrite){.result = xcalloc(1, sizeof(Expr))};
}

void expr_rewrite_done(ExprRewrite *rewrite)
{
    expr_free(STEAL(rewrite->result));
}

typedef struct {
    const Expr *expr;
    ExprResolver resolve;
    void *context;
} ExprSource;

static int copy_node(ExprRewrite *rewrite, const ExprSource *source, int index, Error *error);

static int copy_operation(ExprRewrite *rewrite, const ExprSource *source, const ExprNode *node, Error *error)
{
    Expr *result = rewrite->result;
    size_t start = result->nodes.count;
    int operands[3] = {0};
    bool constant = true;
    for (int i = 0; i < op_info[node->op].arity; i++) {
        operands[i] = copy_node(rewrite, source, node->operands[i], error);
        if (operands[i] < 0)
            return operands[i];
        const ExprNode *operand = &result->nodes.items[operands[i]];
        constant = constant && operand->op == OP_NUMBER;
        if (node->op == OP_IF && constant && !isnan(operand->number)) {
            result->nodes.count = start;
            return copy_node(rewrite, source, node->operands[operand->number != 0 ? 1 : 2], error);
        }
        constant = constant && node->op != OP_IF;
    }
    if (!constant)
        return expr_add_op(result, node->op, operands, error);
    double a = result->nodes.items[operands[0]].number;
    double value = node->op == OP_NEGATE ? -a : apply(node->op, a, result->nodes.items[operands[1]].number);
    result->nodes.count = start;
    return expr_add_number(result, finite_or_unknown(value), error);
}

static int copy_node(ExprRewrite *rewrite, const ExprSource *source, int index, Error *error)
{
    const ExprNode *node = &source->expr->nodes.items[index];
    if (node->op == OP_NUMBER)
        return expr_put_number(rewrite, node->number, error);
    if (rewrite->depth > EXPR_MAX_DEPTH)
        return expr_too_deep(error);
    rewrite->visited++;
    if (rewrite->visited > 4 * EXPR_MAX_NODES)
        return error_set(error, ERROR_LIMIT, "the expression has more than %d terms", EXPR_MAX_NODES);
    rewrite->depth++;
    int r = node->op == OP_INPUT
                ? source->resolve(source->context, expr_input(source->expr, node->input), rewrite, error)
                : copy_operation(rewrite, source, node, error);
    rewrite->depth--;
    return r;
}

int expr_put_number(ExprRewrite *rewrite, double number, Error *error)
{
    return expr_add_number(rewrite->result, number, error);
}

int expr_put_input(ExprRewrite *rewrite, InputKind kind, const char *name, Error *error)
{
    return expr_add_input(rewrite->result, kind, name, error);
}

int expr_put_expr(ExprRewrite *rewrite, const Expr *expr, ExprResolver resolve, void *context, Error *error)
{
    return copy_node(rewrite, &(ExprSource){expr, resolve, context}, (int)expr->nodes.count - 1, error);
}

int expr_put_factor(ExprRewrite *rewrite, double factor, Error *error)
{
    int operand = (int)rewrite->result->nodes.count - 1;
    if (factor == 1)
        return operand;
    int number = expr_put_number(rewrite, factor, error);
    return number < 0 ? number : expr_add_op(rewrite->result, OP_MULTIPLY, (int[3]){number, operand}, error);
}
