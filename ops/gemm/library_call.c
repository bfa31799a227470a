/* The routes are those of addmm_out_cuda_impl and baddbmm_out_cuda_impl in native/cuda/Blas.cpp.
 * machines/gemm_kinds.py names the same kinds and dims for the survey. */
#include "ops/gemm/library_call.h"

#include "ops/gemm/plan.h"

enum { VECTOR_BYTES = 16 }; /* cuBLAS tells no larger alignments apart */

static int64_t alignment_of(uint64_t bytes) {
    return INT64_C(1) << __builtin_ctzll(bytes | VECTOR_BYTES);
}

/* cuBLAS's heuristics see addresses and strides only through their least alignment. */
typedef struct Alignments {
    int64_t least;
    bool are_as_if_dense;
    bool ignore_addresses;
} Alignments;

static void add_matrix(Alignments *alignments, const Matrix *matrix, int64_t batch, int64_t rows,
                       int64_t columns) {
    const bool by_rows = is_row_major(matrix, columns);
    const int64_t size = dtype_size(matrix->dtype),
                  leading = by_rows ? matrix->row_stride : matrix->column_stride,
                  strides = leading | (batch > 1 ? matrix->batch_stride : 0),
                  of_address =
                      alignment_of(alignments->ignore_addresses ? 0 : (uintptr_t)matrix->data),
                  of_strides = alignment_of((uint64_t)(strides * size)),
                  if_dense = alignment_of((uint64_t)((by_rows ? columns : rows) * size));
    alignments->least = min_i64(alignments->least, min_i64(of_address, of_strides));
    alignments->are_as_if_dense &= of_address == VECTOR_BYTES && of_strides == if_dense;
}

static bool has_bias_epilogue(const Gemm *gemm) {
    return addmm_takes_cublaslt(gemm) && gemm->bias_shape == BIAS_VECTOR;
}

/* In bytes, or 0 where it follows from the sizes, as it does for dense operands. */
static int64_t unusual_alignment(const Settings *settings, const Gemm *gemm) {
    Matrix output = {gemm->output, gemm->output_dtype, gemm->m * gemm->n, gemm->n, 1};
    Alignments alignments = {VECTOR_BYTES, true, settings->aligned_matrices};
    add_matrix(&alignments, &gemm->a, gemm->batch, gemm->m, gemm->k);
    add_matrix(&alignments, &gemm->b, gemm->batch, gemm->k, gemm->n);
    add_matrix(&alignments, &output, gemm->batch, gemm->m, gemm->n);
    if (has_bias_epilogue(gemm)) {
        output.data = gemm->addend.data;
        add_matrix(&alignments, &output, 1, 1, gemm->n);
    }
    return alignments.are_as_if_dense ? 0 : alignments.least;
}

/* PyTorch copies any addend but a vector into the output. A row still goes to cuBLASLt. */
static const char *addend_word(const Gemm *gemm) {
    if (!gemm->addend.data) return "";
    return has_bias_epilogue(gemm) ? " bias" : addmm_takes_cublaslt(gemm) ? " row" : " addend";
}

static void append_flags(Text *kind, const Settings *settings, const Gemm *gemm) {
    const bool is_narrow = is_16_bit_float(gemm->a.dtype);
    if (gemm->a.dtype == TN_FLOAT16 && settings->fp16_accumulation)
        text_append(kind, " fp16_accumulation");
    if (is_narrow && !settings->reduced_precision_reduction) text_append(kind, " wide_reduction");
    if (is_narrow && !settings->split_k) text_append(kind, " no_split_k");
    if (settings->prefer_cublaslt && !addmm_takes_cublaslt(gemm)) text_append(kind, " cublaslt");
}

static void set_dims(LibraryCall *call, const char *unit, const int64_t *dims, int count) {
    call->unit = unit;
    for (int i = 0; i < count; i++)
        call->dims[call->dim_count++] = dims[i];
}

/* The last dim is the one that counts a model's tokens: a layer's rows, a weight gradient's terms,
 * or attention's keys. An m of 0 in a batch stands for as many queries as keys. */
LibraryCall cublas_call_of(const EmulationTarget *target, const Gemm *gemm) {
    const int64_t batch = gemm->batch, m = gemm->m, n = gemm->n, k = gemm->k;
    const bool transposes_a = !is_row_major(&gemm->a, k), transposes_b = !is_row_major(&gemm->b, n);
    const bool is_tf32 =
        gemm->a.dtype == TN_FLOAT32 && target->settings->matmul_tf32 && has_tf32(target);
    LibraryCall call = {"cuBLAS", .dim_count = 1,
                        .dims = {unusual_alignment(target->settings, gemm)}};
    /* cuBLAS is column-major, so b is its first operand. */
    text_append(&call.kind, "gemm %s %c%c%s%s", is_tf32 ? "tf32" : tn_dtype_name(gemm->a.dtype),
                transposes_b ? 't' : 'n', transposes_a ? 't' : 'n', batch > 1 ? " batched" : "",
                addend_word(gemm));
    append_flags(&call.kind, target->settings, gemm);
    if (batch > 1 && transposes_b && !transposes_a)
        set_dims(&call, "column", (const int64_t[]){batch, m == n ? 0 : m, k, n}, 4);
    else if (batch > 1)
        set_dims(&call, "term", (const int64_t[]){batch, m == k ? 0 : m, n, k}, 4);
    else if (transposes_a)
        set_dims(&call, "term", (const int64_t[]){m, n, k}, 3);
    else
        set_dims(&call, "row", (const int64_t[]){k, n, m}, 3);
    return call;
}
