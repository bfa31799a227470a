/* Which plan of cuBLAS's family gives an observed matmul?
 *
 * There are thousands, but a few elements refute nearly all. So each is first tried on a probe: the
 * matmul of a few rows and columns. An element that refutes a plan in full joins the probe. */
#include "tools/explain/gemm_orders.h"
#include "tools/explain/side.h"
#include "tools/explain/terms.h"

#include <stdlib.h>
#include <string.h>

enum { PROBE_ROWS = 6, PROBE_COLUMNS = 16, RUN_OVERHEAD = 1000000 };
static const double WORK_LIMIT = 3e10; /* multiply-adds: some seconds */

static const struct GemmOperands {
    const char *op, *left, *right, *addend;
    bool is_batched;
    bool is_transposed; /* the right one */
} operand_names[] = {
    {"matmul", "input", "other", NULL, true, false},
    {"bmm", "input", "mat2", NULL, true, false},
    {"baddbmm", "batch1", "batch2", "input", true, false},
    {"addmm", "mat1", "mat2", "input", false, false},
    {"linear", "input", "weight", "bias", false, true},
};

typedef struct GemmSearch {
    Study *study;
    const Truth *truth;
    ComparedSide *side;
    tn_plan *plan;
    double work, full_work;
    int64_t k;

    /* A convolution has no probe. The operands are batches of matrices. */
    const struct GemmOperands *names;
    const tn_tensor *left, *right, *addend;
    int64_t m, n;
    int64_t matrix, rows[PROBE_ROWS], columns[PROBE_COLUMNS];
    int refutations;
    Prepared probe;
} GemmSearch;

static const tn_tensor *select_along(Study *study, const tn_tensor *matrix, int dim,
                                     const int64_t *indices, int count) {
    tn_tensor **index = new_tensor_slot(study), **selected = new_tensor_slot(study);
    require(study,
            tn_from_host(NULL, index, indices, TN_INTS(count), TN_INT64, tn_tensor_device(matrix)));
    require(study, tn_index_select(NULL, selected, matrix, dim, *index));
    return *selected;
}

/* Takes the probe's rows or columns along the dims given, or everything along a dim of 0. */
static void cut_operand(const GemmSearch *search, const char *name, const tn_tensor *batch,
                        int row_dim, int column_dim) {
    Study *study = search->study;
    tn_tensor **matrix = new_tensor_slot(study), **flat = new_tensor_slot(study);
    require(study, tn_slice(matrix, batch, 0, search->matrix, search->matrix + 1, 1));
    const tn_tensor *cut = *matrix;
    if (column_dim) cut = select_along(study, cut, column_dim, search->columns, PROBE_COLUMNS);
    if (row_dim) cut = select_along(study, cut, row_dim, search->rows, PROBE_ROWS);
    require(study, tn_reshape(NULL, flat, cut, (tn_ints){tn_tensor_shape(cut).values + 1, 2}));
    require(study,
            tn_call_set_tensor(search->probe.call, name, search->names->is_batched ? cut : *flat));
}

static void cut_probe(const GemmSearch *search) {
    const struct GemmOperands *names = search->names;
    const Mark mark = mark_holdings(search->study);
    cut_operand(search, names->left, search->left, 1, 0);
    cut_operand(search, names->right, search->right, 0, names->is_transposed ? 1 : 2);
    if (search->addend) cut_operand(search, names->addend, search->addend, 1, 2);
    drop_since(search->study, mark);
}

static const tn_tensor *as_batch(Study *study, const tn_tensor *tensor, int64_t rows,
                                 int64_t columns) {
    tn_tensor **batch = new_tensor_slot(study);
    require(study, tn_reshape(NULL, batch, tensor, TN_INTS(-1, rows, columns)));
    return *batch;
}

/* Repeats a tensor along the output's first `count` dims, which `last` then follow. */
static const tn_tensor *broadcast(const GemmSearch *search, const tn_tensor *tensor, int count,
                                  tn_ints last) {
    int64_t *sizes = new_memory(search->study, count + last.count, sizeof *sizes);
    memcpy(sizes, search->side->outcome.outputs[0].shape.values, (size_t)count * sizeof *sizes);
    for (int i = 0; i < last.count; i++)
        sizes[count + i] = last.values[i];
    tn_tensor **whole = new_tensor_slot(search->study);
    require(search->study, tn_expand(whole, tensor, (tn_ints){sizes, count + last.count}));
    return *whole;
}

static void start_probe(GemmSearch *search, const struct GemmOperands *names) {
    Study *study = search->study;
    const tn_call *call = search->probe.call;
    const Output *output = search->side->outcome.outputs;
    const tn_tensor *left = tn_call_tensor(call, names->left),
                    *right = tn_call_tensor(call, names->right),
                    *addend = names->addend ? tn_call_tensor(call, names->addend) : NULL;
    const int64_t k = search->k;
    const tn_ints left_shape = tn_tensor_shape(left), right_shape = tn_tensor_shape(right);
    const int64_t n = right_shape.count == 1
                          ? 1
                          : right_shape.values[names->is_transposed ? 0 : right_shape.count - 1];
    int64_t m = output->count / n;
    if (right_shape.count > 2) {
        const bool has_rows = left_shape.count > 1;
        m = has_rows ? left_shape.values[left_shape.count - 2] : 1;
        left = broadcast(search, left, output->shape.count - 1 - has_rows, TN_INTS(m, k));
        right = broadcast(search, right, output->shape.count - 1 - has_rows, TN_INTS(k, n));
    }
    search->names = names;
    search->left = as_batch(study, left, m, k);
    search->right =
        names->is_transposed ? as_batch(study, right, n, k) : as_batch(study, right, k, n);
    if (addend)
        search->addend =
            as_batch(study, broadcast(search, addend, output->shape.count, TN_NO_INTS), m, n);
    search->m = m;
    search->n = n;
    for (int i = 0; i < PROBE_ROWS; i++)
        search->rows[i] = i * m / PROBE_ROWS;
    for (int j = 0; j < PROBE_COLUMNS; j++)
        search->columns[j] = j * n / PROBE_COLUMNS;
    cut_probe(search);
}

static bool passes_probe(const GemmSearch *search, const tn_plan *plan) {
    Outcome outcome;
    require(search->study, tn_context_set_plan(search->probe.context, plan));
    bool passes = try_prepared(search->study, &outcome, search->probe);
    for (int i = 0; passes && i < PROBE_ROWS * PROBE_COLUMNS; i++) {
        const int64_t row = search->matrix * search->m + search->rows[i / PROBE_COLUMNS];
        passes = same_value(value_at(outcome.outputs, i),
                            value_at(search->side->outcome.outputs,
                                     row * search->n + search->columns[i % PROBE_COLUMNS]));
    }
    drop_outcome(search->study, &outcome);
    return passes;
}

/* Takes in the element where the plan's result lies furthest from the observed one. */
static bool survives_in_full(GemmSearch *search, const Setup *setup) {
    const Outcome outcome = run_setup(search->study, setup);
    const Output *ours = outcome.outputs, *observed = search->side->outcome.outputs;
    int64_t worst = -1;
    double furthest = -1;
    for (int64_t i = 0; i < ours->count; i++) {
        const double x = value_at(ours, i), y = value_at(observed, i);
        if (same_value(x, y)) continue;
        const double ulps = fabs(x - y) / ulp_at(y, search->truth->formats[0]);
        if (ulps > furthest || worst < 0) worst = i, furthest = ulps;
    }
    drop_outcome(search->study, &outcome);
    if (worst < 0) return true;
    search->matrix = worst / search->n / search->m;
    search->rows[search->refutations % PROBE_ROWS] = worst / search->n % search->m;
    search->columns[search->refutations++ % PROBE_COLUMNS] = worst % search->n;
    cut_probe(search);
    return false;
}

static void set_fields(Study *study, tn_plan *plan, const char *text) {
    Label words = {""};
    label_append(&words, "%s", text);
    char *rest;
    for (char *name = strtok_r(words.chars, " =", &rest); name; name = strtok_r(NULL, " =", &rest))
        require(study, tn_plan_set(plan, name, strtok_r(NULL, " =", &rest)));
}

static bool try_order(void *user, const char *order) {
    GemmSearch *search = user;
    Study *study = search->study;
    /* A plan is laid over the machine file's, so it has to undo whatever that may say. */
    set_fields(study, search->plan, ONE_CHAIN " terms=stored channel_tile=1 taps=rows k_vector=0");
    set_fields(study, search->plan, order);
    search->work += (double)search->k * PROBE_ROWS * PROBE_COLUMNS;
    if (!search->names || passes_probe(search, search->plan)) {
        Setup setup = default_gpu;
        setup.plan = new_plan(study, search->plan);
        search->work += search->full_work;
        if (!search->names || survives_in_full(search, &setup))
            try_candidate(study, search->truth, search->side, setup);
    }
    return !search->side->fits && search->work <= WORK_LIMIT;
}

void search_gemm_plans(Study *study, const Truth *truth, ComparedSide *side) {
    if (side->fits || side->outcome.outputs[0].count == 0) return;
    GemmSearch search = {study, truth, side, new_plan(study, NULL),
                         .probe = prepare(study, &default_gpu)};
    search.k = k_of(search.probe.call);
    if (search.k == 0) return;
    search.full_work = (double)search.k * (double)side->outcome.outputs[0].count + RUN_OVERHEAD;
    for (int i = 0; i < COUNT_OF(operand_names); i++)
        if (strcmp(study->op, operand_names[i].op) == 0) start_probe(&search, &operand_names[i]);

    /* Even if nothing fits, it matters which of these comes nearest. */
    for (int on = 0; on < 2 && truth->formats[0]->size == 4; on++)
        try_candidate(study, truth, side,
                      with_setting(default_gpu,
                                   on ? "plan.tf32=nearest,plan.tensor_core=8" : "plan.tf32=off"));
    announce(study, "searching cuBLAS's orders");
    visit_gemm_orders(&(GemmOrders){search.k, truth->formats[0]->size,
                                    .thinnest = !search.names         ? INT64_MAX
                                                : search.m < search.n ? search.m
                                                                      : search.n,
                                    .has_addend = search.addend || !search.names,
                                    .has_alpha = strstr(study->op, "add") != NULL,
                                    .visit = try_order, .user = &search});
}

static long number_in(const tn_plan *plan, const char *field) {
    return strtol(plan_value(plan, field).chars, NULL, 10);
}

static bool says(const tn_plan *plan, const char *field, const char *value) {
    return strcmp(plan_value(plan, field).chars, value) == 0;
}

Label describe_gemm_plan(const tn_plan *plan) {
    const long block = number_in(plan, "tensor_core"), slices = number_in(plan, "slices");
    Label text = {""};
    if (!says(plan, "tf32", "off"))
        label_append(&text, "TF32 inputs%s, ",
                     says(plan, "tf32", "truncated") ? " (truncated)" : "");
    label_append(&text, block ? "tensor-core blocks of %ld" : "a chain of FMAs", block);
    if (slices > 1 && number_in(plan, "dealt"))
        label_append(&text, ", interleaved split-K in runs of %ld over %ld partial sums",
                     number_in(plan, "dealt"), slices);
    else if (slices > 1)
        label_append(&text, ", K cut into %ld slices", slices);
    if (number_in(plan, "short_tile")) label_append(&text, ", the short tile first");
    if (number_in(plan, "lanes") > 1)
        label_append(&text, ", %ld lanes added %s", number_in(plan, "lanes"),
                     says(plan, "lane_merge", "in_turn") ? "in turn" : "as a tree");
    if (says(plan, "partial_sums", "running")) label_append(&text, ", each added to the result");
    if (says(plan, "partial_sums", "rounded")) label_append(&text, ", 16-bit partial sums");
    if (says(plan, "bias", "after_rounding"))
        label_append(&text, ", any bias added after rounding");
    return text;
}
