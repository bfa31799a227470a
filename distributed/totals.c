/* A portable sum is a binary tree over the full tensor's terms, in which any aligned range whose
 * length is a power of two is a subtree. A shard consists of at most 2 log n such subtrees, called
 * pieces here. Each rank sums its own pieces, and every rank then combines all the pieces' sums in
 * the tree's order. */
#include "distributed/totals.h"

#include <string.h>

tn_dtype accumulator_of(const CollectiveJob *job, tn_dtype dtype) {
    const tn_dtype_info *format = tn_dtype_describe(dtype);
    if (!format || format->kind != TN_KIND_FLOAT) return TN_INT64;
    if (job->is_portable || strcmp(job->accumulator, "float32") == 0) return format->opmath;
    if (strcmp(job->accumulator, "float64") == 0) return TN_FLOAT64;
    return tn_acc_type(dtype, job->device.type);
}

/* The length of the longest piece that starts at `begin`. */
static int64_t piece_at(int64_t begin, int64_t end) {
    int64_t length = 1;
    while (begin % (2 * length) == 0 && 2 * length <= end - begin)
        length *= 2;
    return length;
}

/* The pieces' sums, one in each row, and how many of them have been combined so far. */
typedef struct Pieces {
    const tn_tensor *sums;
    int64_t per_row; /* terms of each sum in one row of the full tensor */
    int64_t next, position;
    int rank;
} Pieces;

/* Sums the subtree of `length` terms that starts at the next piece. The subtree is cut short where
 * the full tensor ends. */
// NOLINTNEXTLINE(misc-no-recursion): no deeper than the length has bits
static tn_tensor *join(CollectiveJob *job, Pieces *pieces, int64_t length) {
    const int64_t *first_rows = job->group->first_rows;
    while (pieces->position >= first_rows[pieces->rank + 1] * pieces->per_row)
        pieces->rank++;
    if (piece_at(pieces->position, first_rows[pieces->rank + 1] * pieces->per_row) >= length) {
        pieces->position += length;
        return MAKE(job, tn_select, pieces->sums, 0, pieces->next++);
    }
    tn_tensor *left = join(job, pieces, length / 2);
    if (pieces->position == first_rows[job->group->size] * pieces->per_row) return left;
    const tn_tensor *right = join(job, pieces, length / 2);
    return RUN(job, tn_add, left, right, 1);
}

/* Stores the index of each rank's first piece in the group's offsets. */
static void count_pieces(tn_group *group, int64_t per_row) {
    group->offsets[0] = 0;
    for (int rank = 0; rank < group->size; rank++) {
        const int64_t end = group->first_rows[rank + 1] * per_row;
        group->offsets[rank + 1] = group->offsets[rank];
        for (int64_t at = group->first_rows[rank] * per_row; at < end; at += piece_at(at, end))
            group->offsets[rank + 1]++;
    }
}

/* `lines` has a row of this rank's terms for each sum. */
static tn_tensor *sum_in_pieces(CollectiveJob *job, const tn_tensor *lines, int64_t outputs,
                                int64_t per_row, tn_dtype dtype) {
    tn_group *group = job->group;
    const int64_t begin = group->first_rows[group->rank] * per_row,
                  end = group->first_rows[group->rank + 1] * per_row;
    count_pieces(group, per_row);
    const int64_t count = group->offsets[group->rank + 1] - group->offsets[group->rank];
    const tn_tensor *own = RUN(job, tn_empty, TN_INTS(count, outputs), dtype, job->device);
    for (int64_t piece = 0, at = begin; at < end; piece++, at += piece_at(at, end)) {
        tn_tensor *sums = MAKE(job, tn_select, own, 0, piece);
        const tn_tensor *terms =
            MAKE(job, tn_slice, lines, 1, at - begin, at - begin + piece_at(at, end), 1);
        if (is_fine(job)) check(job, tn_sum(job->context, &sums, terms, TN_INTS(1), false, dtype));
    }
    Pieces pieces = {gather_rows(job, own, group->offsets), .per_row = per_row};
    int64_t length = 1;
    while (length < group->first_rows[group->size] * per_row)
        length *= 2;
    return join(job, &pieces, length);
}

Total total_of(CollectiveJob *job, const tn_tensor *terms, Summed summed) {
    if (!all_are_fine(job)) return (Total){0};
    const tn_ints shape = tn_tensor_shape(terms);
    int64_t order[MOST_DIMS], kept_sizes[MOST_DIMS], outputs = 1, per_row = 1;
    int kept = 0;
    for (int d = 0; d < shape.count; d++) {
        kept_sizes[d] = summed.dims[d] ? 1 : shape.values[d];
        outputs *= kept_sizes[d];
        per_row *= summed.dims[d] && d > 0 ? shape.values[d] : 1;
        if (!summed.dims[d]) order[kept++] = d;
    }
    for (int d = 0, next = kept; d < shape.count; d++)
        if (summed.dims[d]) order[next++] = d;

    const tn_dtype dtype = accumulator_of(job, tn_tensor_dtype(terms));
    const int64_t count = job->group->first_rows[job->group->size] * per_row;
    tn_tensor *sums;
    if (job->is_portable && dtype != TN_INT64 && count > 0) {
        const tn_tensor *lines =
            RUN(job, tn_reshape, MAKE(job, tn_permute, terms, (tn_ints){order, shape.count}),
                TN_INTS(outputs, shape.values[0] * per_row));
        sums = sum_in_pieces(job, lines, outputs, per_row, dtype);
    } else {
        sums = RUN(job, tn_sum, terms, (tn_ints){order + kept, shape.count - kept}, false, dtype);
        sum_in_place(job, sums);
    }
    return (Total){MAKE(job, tn_view, sums, (tn_ints){kept_sizes, shape.count}), (double)count};
}

Total squared_deviations(CollectiveJob *job, const tn_tensor *shard, const tn_tensor *mean,
                         Summed summed) {
    tn_tensor *terms = RUN(job, tn_sub, shard, mean, 1);
    if (is_fine(job)) check(job, tn_mul(job->context, &terms, terms, terms));
    return total_of(job, terms, summed);
}
