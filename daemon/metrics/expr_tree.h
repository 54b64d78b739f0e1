/* The inside of an Expr, for the files that implement it. */
#pragma once

#include "lib/array.h"
#include "metrics/expr.h"

typedef enum {
    OP_NUMBER,
    OP_INPUT,
    OP_IF, /* Its operands are the condition and the two branches. */
    OP_OR,
    OP_XOR,
    OP_AND,
    OP_LESS,
    OP_GREATER,
    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_DIVIDE,
    OP_MODULO,
    OP_NEGATE,
    OP_MIN,
    OP_MAX,
    OP_D_RATIO,
    OP_COUNT,
} Op;

/* From the loosest binding to the tightest. */
enum {
    LEVEL_IF,
    LEVEL_OR,
    LEVEL_XOR,
    LEVEL_AND,
    LEVEL_COMPARE,
    LEVEL_SUM,
    LEVEL_PRODUCT,
    LEVEL_NEGATE,
    LEVEL_ATOM,
};

typedef struct {
    const char *spelling;
    int level;
    int arity;
} OpInfo;

extern const OpInfo op_info[OP_COUNT];

typedef struct {
    Op op;
    int height;
    union {
        double number;
        int input;
        int operands[3];
    };
} ExprNode;

/* Operands come before the nodes that use them, so the last node is the root. */
struct Expr {
    ARRAY(ExprNode) nodes;
    ARRAY(ExprInput) inputs;
};

/* Each returns the new node's index, or an error past a limit. */
int expr_add_number(Expr *expr, double number, Error *error);
int expr_add_input(Expr *expr, InputKind kind, const char *name, Error *error);
int expr_add_op(Expr *expr, Op op, const int *operands, Error *error);

/* The function that makes an input of this kind from a name, or NULL. */
const char *input_function(InputKind kind);
/* Whether the character needs no backslash in a name. */
bool is_name_character(char character);
