/* Top-k and top-p sampling by the inverse of the distribution function, built from other ops. The
 * host reads no value on the way, so a graph can record it. */
#include "dispatch/op_table.h"
#include "dispatch/promotion.h"
#include "ops/samples.h"

#include <inttypes.h>
#include <math.h>
#include <tenon/indexing.h>
#include <tenon/ops.h>
#include <tenon/sort.h>
#include <tenon/transformer.h>

typedef struct SampleArgs {
    const tn_tensor *logits, *uniform;
    double temperature;
    int64_t k;
    double p;
} SampleArgs;

static const Param params[] = {
    PARAM(SampleArgs, logits, TENSOR, REQUIRED),
    PARAM(SampleArgs, uniform, TENSOR, "none"),
    PARAM(SampleArgs, temperature, FLOAT, "1"),
    PARAM(SampleArgs, k, INT, "0"),
    PARAM(SampleArgs, p, FLOAT, "1"),
};

static tn_status check_arguments(Shape *rows, const SampleArgs *args) {
    const View *logits = &args->logits->view;
    TRY(require_floating(logits->dtype));
    if (logits->shape.rank == 0 || size_from_end(logits, 1) == 0)
        return FAIL(TN_ERROR_SHAPE, "%s has no logits to choose among", view_text(logits).chars);
    if (!(args->temperature >= 0 && isfinite(args->temperature)))
        return FAIL(TN_ERROR_ARGUMENT, "'temperature' is %g, not a finite number from 0 up",
                    args->temperature);
    if (args->k < 0) return FAIL(TN_ERROR_ARGUMENT, "'k' is %" PRId64 ", not 0 or more", args->k);
    if (!(args->p >= 0 && args->p <= 1))
        return FAIL(TN_ERROR_ARGUMENT, "'p' is %g, not from 0 to 1", args->p);
    *rows = logits->shape;
    rows->rank--;
    if (!args->uniform)
        return args->temperature == 0
                   ? TN_OK
                   : FAIL(TN_ERROR_ARGUMENT, "'uniform' is needed unless 'temperature' is 0");
    const View *uniform = &args->uniform->view;
    TRY(require_floating(uniform->dtype));
    if (same_shape(&uniform->shape, rows)) return TN_OK;
    return FAIL(TN_ERROR_SHAPE, "'uniform' is %s, not a number for each row of %s",
                view_text(uniform).chars, view_text(logits).chars);
}

static View column_of(const tn_tensor *tensor, int64_t index) {
    View view = tensor->view;
    view_narrow(&view, view.shape.rank - 1, index, 1);
    return view;
}

/* The running sums of the unnormalised probabilities of logits that are sorted downwards. They are
 * doubles, since a float's sum would lose the tail of a large vocabulary. */
static tn_status accumulate(Call *call, tn_tensor **sums, const tn_tensor *logits,
                            double temperature) {
    const tn_context *context = call->context;
    tn_tensor **wide = call_slot(call), **weights = call_slot(call), **divisor = call_slot(call);
    TRY(tn_to(context, wide, logits, TN_FLOAT64));
    TRY(tn_sub(context, weights, *wide, AS_TENSOR(column_of(*wide, 0)), 1));
    TRY(tn_number_float(divisor, temperature));
    TRY(tn_div(context, weights, *weights, *divisor));
    TRY(tn_exp(context, weights, *weights));
    return tn_cumsum(context, sums, *weights, -1, TN_NO_DTYPE);
}

/* The rank of each row's first sum that reaches fraction * total, or 0 if none does. */
static tn_status find_rank(Call *call, tn_tensor **rank, const tn_tensor *sums,
                           const tn_tensor *fraction, const tn_tensor *total) {
    const tn_context *context = call->context;
    tn_tensor **goal = call_slot(call), **reached = call_slot(call), **flags = call_slot(call);
    TRY(tn_mul(context, goal, total, fraction));
    TRY(tn_ge(context, reached, sums, *goal));
    TRY(tn_to(context, flags, *reached, TN_FLOAT32));
    return tn_argmax(context, rank, *flags, TN_INTS(-1), true);
}

static tn_status define_sample_logits(Call *call, const void *arguments) {
    const SampleArgs *args = arguments;
    const tn_context *context = call->context;
    Shape rows;
    View output;
    TRY(check_arguments(&rows, args));
    TRY(call_result(call, &output, 0,
                    (ResultSpec){&rows, TN_INT64, row_major(rows.rank), NEEDS_DENSE}));
    if (args->temperature == 0)
        return tn_argmax(context, &(tn_tensor *){AS_TENSOR(output)}, args->logits, TN_INTS(-1),
                         false);

    const int64_t all = size_from_end(&args->logits->view, 1),
                  k = args->k == 0 ? all : min_i64(args->k, all);
    tn_tensor **best = call_slot(call), **indices = call_slot(call), **sums = call_slot(call),
              **rank = call_slot(call);
    TRY(tn_topk(context, best, indices, args->logits, k, -1, true, true));
    TRY(accumulate(call, sums, *best, args->temperature));
    View total = column_of(*sums, k - 1), uniform = args->uniform->view;
    if (args->p < 1) {
        tn_tensor **p = call_slot(call), **kept = call_slot(call);
        TRY(tn_number_float(p, args->p));
        TRY(find_rank(call, rank, *sums, *p, AS_TENSOR(total)));
        TRY(tn_gather(context, kept, *sums, -1, *rank));
        total = (*kept)->view;
    }
    view_insert_dim(&uniform, rows.rank);
    view_insert_dim(&output, rows.rank);
    TRY(find_rank(call, rank, *sums, AS_TENSOR(uniform), AS_TENSOR(total)));
    return tn_gather(context, &(tn_tensor *){AS_TENSOR(output)}, *indices, -1, *rank);
}

/* `uniform` stays below 1, where the choice would hang on the last bit of the sums. */
static void draw_sample_logits(const Sampler *s) {
    const Shape rows = sample_shape(s, 0, 2, 10 * s->scale);
    put_floats(s, "logits", joined_shape(rows, SHAPE(sample_int(s, 1, 100))));
    put_between(s, "uniform", rows, s->dtype, 0, 0.75);
    put_halves(s, "temperature", 0, 4);
    put_text(s, "k", "%d", (int)sample_int(s, 0, 20));
    put_halves(s, "p", 1, 2);
}

static const tn_workload_info workload = {
    &matrix_shape, ARGUMENTS(SIZED("logits", "*", NORMAL), SIZED("uniform", "<", PROBABILITIES),
                             FIXED("k", "50"))};

const Op op_sample_logits = {
    .info = {"sample_logits",
             "draws an index from softmax(logits / temperature), with top-k and top-p", 1,
             .aten = "", AUTOCAST(NEVER, NEVER), .rounding = TN_SELECTS_INDEX,
             .workload = &workload},
    .define = define_sample_logits,
    PARAMS(params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_sample_logits,
};

tn_status tn_sample_logits(const tn_context *context, tn_tensor **out, const tn_tensor *logits,
                           const tn_tensor *uniform, double temperature, int64_t k, double p) {
    return dispatch(&op_sample_logits, context, &out,
                    &(SampleArgs){logits, uniform, temperature, k, p});
}
