#include "runtime/machine_file/predictor.h"

#include <string.h>
#include <tenon/machine.h>

static tn_status check_operations(const Predictor *predictor) {
    for (int i = 0; i < predictor->operation_count; i++) {
        const Operation op = predictor->operations[i];
        const uint64_t earlier = (uint64_t)predictor->dim_count + (uint64_t)i;
        if ((uint64_t)op.code > OPERATOR_ALIGNMENT || (uint64_t)op.b >= earlier ||
            (op.code != OPERATOR_CONSTANT && (uint64_t)op.a >= earlier))
            return FAIL(TN_ERROR_FORMAT, "a predictor's operation %d is not valid", i);
    }
    return TN_OK;
}

tn_status link_predictor(Predictor *predictor, int choice_count) {
    TRY(check_operations(predictor));
    /* The splits that still lack their upper branch form a stack, linked through `above`. */
    int waiting = -1;
    bool starts_tree = true;
    predictor->tree_count = 0;
    for (int i = 0; i < predictor->node_count; i++) {
        TreeNode *node = &predictor->nodes[i];
        if (node->feature == LEAF
                ? node->value < NEAREST_ROW || node->value >= choice_count
                : node->feature < 0 ||
                      node->feature >= predictor->dim_count + predictor->operation_count)
            return FAIL(TN_ERROR_FORMAT, "a predictor's node %d is not valid", i);
        if (starts_tree && predictor->tree_count == MAX_TREES)
            return FAIL(TN_ERROR_FORMAT, "a predictor has more than %d trees", MAX_TREES);
        if (starts_tree) predictor->roots[predictor->tree_count++] = i;
        starts_tree = node->feature == LEAF && waiting < 0;
        if (node->feature != LEAF) {
            node->above = waiting;
            waiting = i;
        } else if (!starts_tree) {
            TreeNode *split = &predictor->nodes[waiting];
            waiting = split->above;
            split->above = i + 1;
        }
    }
    return starts_tree && predictor->tree_count
               ? TN_OK
               : FAIL(TN_ERROR_FORMAT, "a predictor's last tree is incomplete");
}

static int64_t floor_quotient(int64_t a, int64_t b) {
    return b > 0 ? a / b - (a % b < 0) : 0;
}

static int64_t floor_remainder(int64_t a, int64_t b) {
    return b > 0 ? a % b + (a % b < 0 ? b : 0) : 0;
}

/* Sums and products wrap around, so that no file can cause undefined behaviour. */
static int64_t evaluate(const Operation *op, const int64_t *features) {
    const int64_t a = op->code == OPERATOR_CONSTANT ? op->a : features[op->a], b = features[op->b];
    switch ((Operator)op->code) {
    case OPERATOR_CONSTANT: break;
    case OPERATOR_ADD: return (int64_t)((uint64_t)a + (uint64_t)b);
    case OPERATOR_SUBTRACT: return (int64_t)((uint64_t)a - (uint64_t)b);
    case OPERATOR_MULTIPLY: return (int64_t)((uint64_t)a * (uint64_t)b);
    case OPERATOR_FLOOR_DIVIDE: return floor_quotient(a, b);
    case OPERATOR_REMAINDER: return floor_remainder(a, b);
    case OPERATOR_CEIL_DIVIDE: return floor_quotient(a, b) + (floor_remainder(a, b) != 0);
    case OPERATOR_MIN: return min_i64(a, b);
    case OPERATOR_MAX: return max_i64(a, b);
    case OPERATOR_LOG2: return a > 0 ? 63 - __builtin_clzll((uint64_t)a) : 0;
    case OPERATOR_ALIGNMENT: return (int64_t)((uint64_t)a & -(uint64_t)a);
    }
    return a;
}

void cast_votes(int votes[MAX_TREES], const Predictor *predictor, const int64_t *dims) {
    int64_t features[TN_MAX_LIBRARY_DIMS + MAX_OPERATIONS];
    memcpy(features, dims, (size_t)predictor->dim_count * sizeof *dims);
    for (int i = 0; i < predictor->operation_count; i++)
        features[predictor->dim_count + i] = evaluate(&predictor->operations[i], features);
    for (int tree = 0; tree < predictor->tree_count; tree++) {
        const TreeNode *node = &predictor->nodes[predictor->roots[tree]];
        while (node->feature != LEAF)
            node =
                features[node->feature] > node->value ? &predictor->nodes[node->above] : node + 1;
        votes[tree] = (int)node->value;
    }
}

int winning_vote(const int *votes, int count) {
    int winner = -1, most = 0;
    for (int i = 0; i + most < count; i++) {
        int same = 0;
        for (int j = i; j < count && votes[i] >= 0; j++)
            same += votes[j] == votes[i];
        if (same > most) winner = votes[i], most = same;
    }
    return winner;
}
