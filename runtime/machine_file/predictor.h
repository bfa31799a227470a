/* A predictor guesses a library's choice for a call that no row holds. Decision trees vote on it.
 * Their features are the call's dims, and formulas over those that the file itself states. */
#pragma once

#include "runtime/base.h"

/* Files hold these numbers. */
typedef enum Operator {
    OPERATOR_CONSTANT = 0,
    OPERATOR_ADD = 1,
    OPERATOR_SUBTRACT = 2,
    OPERATOR_MULTIPLY = 3,
    OPERATOR_FLOOR_DIVIDE = 4,
    OPERATOR_REMAINDER = 5,
    OPERATOR_CEIL_DIVIDE = 6,
    OPERATOR_MIN = 7,
    OPERATOR_MAX = 8,
    OPERATOR_LOG2 = 9,
    OPERATOR_ALIGNMENT = 10,
} Operator;

enum { MAX_OPERATIONS = 1024, MAX_TREES = 255, LEAF = -1, NEAREST_ROW = -1 };

/* Makes one more feature. `a` and `b` number earlier features, but a constant's `a` is its value.
 */
typedef struct Operation {
    int64_t code, a, b;
} Operation;

/* Trees lie in preorder, one after another. */
typedef struct TreeNode {
    int feature;   /* or LEAF */
    int above;     /* the node to go to if the feature exceeds the threshold; otherwise the next */
    int64_t value; /* the threshold, or for a leaf a choice's number or NEAREST_ROW */
} TreeNode;

typedef struct Predictor {
    int dim_count, operation_count, node_count, tree_count;
    Operation *operations;
    TreeNode *nodes;
    int *roots; /* with room for the lesser of node_count and MAX_TREES */
} Predictor;

/* Checks every number in it, and fills in `above`, the roots and their count. */
tn_status link_predictor(Predictor *predictor, int choice_count);

/* Fills in each tree's vote. */
void cast_votes(int votes[MAX_TREES], const Predictor *predictor, const int64_t *dims);
/* The earliest of the commonest votes. Negative votes do not count, and -1 means that none did. */
int winning_vote(const int *votes, int count);
