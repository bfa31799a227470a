/* Which plan of cuBLAS's family gives an observed matmul?
 *
 * There are thousands, but a few elements refute nearly all. So each is first tried on a probe: the
 * matmul of a few rows and columns. An element that refutes a plan in full joins the probe. */
#include "tools/explain/side.h"
#include "tools/explain/terms.h"

#include <stdlib.h>
#include <string.h>

enum { PROBE_ROWS = 6, PROBE_COLUMNS = 16, MOST_SLICES = 64 };
static const double WORK_LIMIT = 2e10; /* multiply-adds in full runs: some seconds */

static const struct GemmOperands {
    const char *op, *left, *right, *addend;
    int column_dim; /* of the right one */
} operand_names[] = {
    {"matmul", "input", "other", NULL, 1},
    {"linear", "input", "weight", "bias", 0},
    {"addmm", "mat1", "mat2", "input", 1},
};

typedef struct GemmSearch {
    Study *study;
    const Truth *truth;
    ComparedSide *side;
    double work, full_work;
    int64_t k;

    /* Only a matmul of two matrices has a probe. */
    const struct GemmOperands *names;
    const tn_tensor *left, *right, *addend;
    int64_t n, rows[PROBE_ROWS], columns[PROBE_COLUMNS];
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

static void cut_probe(const GemmSearch *search) {
    Study *study = search->study;
    tn_call *call = search->probe.call;
    const Mark mark = mark_holdings(study);
    require(study,
            tn_call_set_tensor(call, search->names->left,
                               select_along(study, search->left, 0, search->rows, PROBE_ROWS)));
    require(study, tn_call_set_tensor(call, search->names->right,
                                      select_along(study, search->right, search->names->column_dim,
                                                   search->columns, PROBE_COLUMNS)));
    if (search->addend) {
        const tn_tensor *columns =
            select_along(study, search->addend, 1, search->columns, PROBE_COLUMNS);
        require(study,
                tn_call_set_tensor(call, search->names->addend,
                                   select_along(study, columns, 0, search->rows, PROBE_ROWS)));
    }
    drop_since(study, mark);
}

static void start_probe(GemmSearch *search, const struct GemmOperands *names) {
    Study *study = search->study;
    const tn_call *call = search->probe.call;
    const tn_tensor *right = tn_call_tensor(call, names->right);
    const tn_tensor *addend = names->addend ? tn_call_tensor(call, names->addend) : NULL;
    if (tn_tensor_shape(right).count != 2 || tn_tensor_shape(addend).count > 2) return;
    tn_tensor **left = new_tensor_slot(study), **expanded = new_tensor_slot(study);
    *new_tensor_slot(study) = tn_tensor_retain(right);
    require(study,
            tn_reshape(NULL, left, tn_call_tensor(call, names->left), TN_INTS(-1, search->k)));
    const int64_t m = tn_tensor_shape(*left).values[0],
                  n = tn_tensor_shape(right).values[names->column_dim];
    if (addend) require(study, tn_expand(expanded, addend, TN_INTS(m, n)));
    search->names = names;
    search->left = *left;
    search->right = right;
    search->addend = *expanded;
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
    for (int i = 0; passes && i < PROBE_ROWS * PROBE_COLUMNS; i++)
        passes = same_value(
            value_at(outcome.outputs, i),
            value_at(search->side->outcome.outputs, search->rows[i / PROBE_COLUMNS] * search->n +
                                                        search->columns[i % PROBE_COLUMNS]));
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
    search->rows[search->refutations % PROBE_ROWS] = worst / search->n;
    search->columns[search->refutations++ % PROBE_COLUMNS] = worst % search->n;
    cut_probe(search);
    return false;
}

typedef struct SplitK {
    int slices, multiple, dealt, short_tile;
} SplitK;

static void set_number(Study *study, tn_plan *plan, const char *field, int value) {
    Label text = {""};
    label_append(&text, "%d", value);
    require(study, tn_plan_set(plan, field, text.chars));
}

static void try_plan(GemmSearch *search, const tn_plan *plan) {
    if (search->side->fits || search->work > WORK_LIMIT ||
        (search->names && !passes_probe(search, plan)))
        return;
    Setup setup = default_gpu;
    setup.plan = new_plan(search->study, plan);
    search->work += search->full_work;
    if (!search->names || survives_in_full(search, &setup))
        try_candidate(search->study, search->truth, search->side, setup);
}

/* What multiplies: a chain of FMAs, or a tensor core of some generation. */
static const struct MathUnit {
    bool for_16_bits, for_float32;
    const char *tf32;
    int block, bits;
} units[] = {
    {true, false, "off", 16, 25},    {true, true, "off", 0, 25},
    {false, true, "nearest", 8, 25}, {true, false, "off", 8, 25},
    {false, true, "nearest", 4, 25}, {false, true, "truncated", 8, 25},
    {true, false, "off", 8, 24},     {false, true, "nearest", 4, 24},
    {true, false, "off", 4, 23},
};

static void try_split(GemmSearch *search, tn_plan *plan, SplitK split, int unit_count) {
    Study *study = search->study;
    const int size = search->truth->formats[0]->size;
    const bool has_addend = search->addend || !search->names;
    set_number(study, plan, "slices", split.slices);
    set_number(study, plan, "slice_multiple", split.multiple);
    set_number(study, plan, "dealt", split.dealt);
    set_number(study, plan, "short_tile", split.short_tile);
    for (const struct MathUnit *unit = units; unit < units + unit_count; unit++) {
        const bool fits = size == 2   ? unit->for_16_bits
                          : size == 4 ? unit->for_float32
                                      : unit->block == 0;
        if (!fits || (split.short_tile && !unit->block) ||
            (split.dealt && split.dealt < unit->block))
            continue;
        require(study, tn_plan_set(plan, "tf32", unit->tf32));
        set_number(study, plan, "tensor_core", unit->block);
        set_number(study, plan, "tensor_core_bits", unit->bits);
        for (int roundings = 0; roundings < (size == 2 ? 4 : 1); roundings++) {
            if ((roundings & 1 && split.slices == 1) || (roundings & 2 && !has_addend)) continue;
            require(study, tn_plan_set(plan, "partial_sums", roundings & 1 ? "rounded" : "wide"));
            require(study, tn_plan_set(plan, "bias",
                                       roundings & 2 ? "after_rounding" : "before_rounding"));
            try_plan(search, plan);
        }
    }
}

static int64_t slice_length(int64_t k, int slices, int multiple) {
    return ((k + slices - 1) / slices + multiple - 1) / multiple * multiple;
}

/* Each length of slice is tried once, with the number of slices that it makes. */
static bool is_new_length(int64_t k, int slices, int multiple) {
    const int64_t length = slice_length(k, slices, multiple);
    return (k + length - 1) / length == slices &&
           (multiple == 1 || (slices > 1 && length != slice_length(k, slices, multiple / 2)));
}

static void try_splits(GemmSearch *search, tn_plan *plan, int unit_count, int first_slices,
                       int most_slices) {
    for (int slices = first_slices;
         slices <= most_slices && !search->side->fits && search->work <= WORK_LIMIT; slices++) {
        Label activity = {""};
        label_append(&activity, "searching plans with %d of up to %d slices", slices, most_slices);
        announce(search->study, activity.chars);
        for (int multiple = 1; multiple <= 128; multiple *= 2) {
            if (!is_new_length(search->k, slices, multiple)) continue;
            const int64_t length = slice_length(search->k, slices, multiple);
            try_split(search, plan, (SplitK){slices, multiple, 0, 0}, unit_count);
            const bool has_short_blocks = length % 16 != 0 || search->k % 16 != 0;
            for (int tile = 16; has_short_blocks && tile <= 128; tile *= 2)
                try_split(search, plan, (SplitK){slices, multiple, 0, tile}, unit_count);
        }
        for (int dealt = 1;
             dealt <= 64 && slices > 1 && slices <= 32 && (int64_t)dealt * slices < search->k;
             dealt *= 2)
            try_split(search, plan, (SplitK){slices, 1, dealt, 0}, unit_count);
    }
}

void search_gemm_plans(Study *study, const Truth *truth, ComparedSide *side) {
    enum { HOPPER_UNITS = 5, RUN_OVERHEAD = 1000000 };
    if (side->fits || side->outcome.outputs[0].count == 0) return;
    GemmSearch search = {study, truth, side, .probe = prepare(study, &default_gpu)};
    search.k = k_of(search.probe.call);
    search.full_work = (double)search.k * (double)side->outcome.outputs[0].count + RUN_OVERHEAD;
    for (int i = 0; i < COUNT_OF(operand_names); i++)
        if (strcmp(tn_call_op(search.probe.call)->name, operand_names[i].op) == 0)
            start_probe(&search, &operand_names[i]);

    /* Even if nothing fits, it matters which of these comes nearest. */
    for (int on = 0; on < 2 && truth->formats[0]->size == 4; on++)
        try_candidate(study, truth, side,
                      with_setting(default_gpu,
                                   on ? "plan.tf32=nearest,plan.tensor_core=8" : "plan.tf32=off"));
    tn_plan *plan = new_plan(study, NULL);
    try_splits(&search, plan, COUNT_OF(units), 1, 8);
    try_splits(&search, plan, HOPPER_UNITS, 9, MOST_SLICES);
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
    if (says(plan, "partial_sums", "rounded")) label_append(&text, ", 16-bit partial sums");
    if (says(plan, "bias", "after_rounding"))
        label_append(&text, ", any bias added after rounding");
    return text;
}
