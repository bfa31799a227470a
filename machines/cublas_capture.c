/* Learns what cuBLAS would launch without running it: each call is made as PyTorch makes it (ATen's
 * cuda/CUDABlas.cpp), on a stream that is being captured, and the graph's kernel nodes are read.
 *
 * cublas_capture.py compiles and loads this file. Everything here is in cuBLAS's column-major
 * terms. */
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda.h>
#include <stdint.h>

enum { WORKSPACE_BYTES = 32 << 20, LT_WORKSPACE_BYTES = 1 << 20, OPERAND_BYTES = 64 << 20 };
enum { MOST_KERNELS = 3, MOST_NODES = 16, NVJET_ALGORITHM = 66 };

typedef struct Operand {
    int32_t operation, leading;
    int64_t batch_stride;
} Operand;

typedef struct Call {
    int32_t type, allows_tf32, has_bias, byte_offset;
    int32_t batch, m, n, k;
    Operand a, b, c;
} Call;

typedef struct Kernel {
    const char *name;
    uint32_t grid[3], block[3];
} Kernel;

typedef struct Answer {
    int32_t status, algorithm, splits, option;
    Kernel kernels[MOST_KERNELS];
} Answer;

static const float one = 1, zero = 0;
static cublasHandle_t handle;
static CUstream stream;
static CUdeviceptr workspace, operands;

#define TRY(call)                                                                                  \
    do {                                                                                           \
        const int failure = (int)(call);                                                           \
        if (failure) return failure;                                                               \
    } while (0)

int start(void) {
    CUcontext context;
    TRY(cuInit(0));
    TRY(cuDevicePrimaryCtxRetain(&context, 0));
    TRY(cuCtxSetCurrent(context));
    TRY(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    TRY(cuMemAlloc(&workspace, WORKSPACE_BYTES));
    TRY(cuMemAlloc(&operands, OPERAND_BYTES));
    TRY(cublasCreate(&handle));
    TRY(cublasSetStream(handle, stream));
    return (int)cublasSetWorkspace(handle, (void *)workspace, WORKSPACE_BYTES);
}

/* No kernel runs, so only an address's alignment matters. */
static void *address(const Call *call, int index) {
    return (void *)(operands + index * 4096 + call->byte_offset);
}

static int call_cublas(const Call *call) {
    const Operand *a = &call->a, *b = &call->b, *c = &call->c;
    void *x = address(call, 0), *y = address(call, 1), *z = address(call, 2);
    TRY(cublasSetMathMode(handle,
                          call->allows_tf32 ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH));
    if (call->type == CUDA_R_32F && call->batch == 1)
        return cublasSgemm(handle, a->operation, b->operation, call->m, call->n, call->k, &one, x,
                           a->leading, y, b->leading, &zero, z, c->leading);
    if (call->type == CUDA_R_32F)
        return cublasSgemmStridedBatched(handle, a->operation, b->operation, call->m, call->n,
                                         call->k, &one, x, a->leading, a->batch_stride, y,
                                         b->leading, b->batch_stride, &zero, z, c->leading,
                                         c->batch_stride, call->batch);
    if (call->batch == 1)
        return cublasGemmEx(handle, a->operation, b->operation, call->m, call->n, call->k, &one, x,
                            call->type, a->leading, y, call->type, b->leading, &zero, z, call->type,
                            c->leading, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT_TENSOR_OP);
    return cublasGemmStridedBatchedEx(handle, a->operation, b->operation, call->m, call->n, call->k,
                                      &one, x, call->type, a->leading, a->batch_stride, y,
                                      call->type, b->leading, b->batch_stride, &zero, z, call->type,
                                      c->leading, c->batch_stride, call->batch, CUBLAS_COMPUTE_32F,
                                      CUBLAS_GEMM_DEFAULT_TENSOR_OP);
}

typedef struct LtCall {
    cublasLtMatmulDescOpaque_t operation;
    cublasLtMatrixLayoutOpaque_t a, b, c;
    cublasLtMatmulHeuristicResult_t choice;
} LtCall;

static int describe_matrix(cublasLtMatrixLayout_t layout, const Call *call, const Operand *operand,
                           int rows, int columns) {
    TRY(cublasLtMatrixLayoutInit(layout, call->type, operand->operation ? columns : rows,
                                 operand->operation ? rows : columns, operand->leading));
    if (call->batch == 1) return 0;
    TRY(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &call->batch,
                                         sizeof call->batch));
    return cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                            &operand->batch_stride, sizeof operand->batch_stride);
}

static int set(LtCall *lt, cublasLtMatmulDescAttributes_t attribute, int32_t value) {
    return cublasLtMatmulDescSetAttribute(&lt->operation, attribute, &value, sizeof value);
}

static int describe(LtCall *lt, const Call *call) {
    const void *bias = address(call, 3);
    TRY(cublasLtMatmulDescInit(
        &lt->operation, call->allows_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
        CUDA_R_32F));
    TRY(set(lt, CUBLASLT_MATMUL_DESC_TRANSA, call->a.operation));
    TRY(set(lt, CUBLASLT_MATMUL_DESC_TRANSB, call->b.operation));
    if (call->has_bias) {
        TRY(set(lt, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS));
        TRY(cublasLtMatmulDescSetAttribute(&lt->operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias,
                                           sizeof bias));
    }
    TRY(describe_matrix(&lt->a, call, &call->a, call->m, call->k));
    TRY(describe_matrix(&lt->b, call, &call->b, call->k, call->n));
    return describe_matrix(&lt->c, call, &call->c, call->m, call->n);
}

static int read_choice(int32_t *value, const LtCall *lt,
                       cublasLtMatmulAlgoConfigAttributes_t attribute) {
    return cublasLtMatmulAlgoConfigGetAttribute(&lt->choice.algo, attribute, value, sizeof *value,
                                                NULL);
}

/* cuBLAS's own routines ask the same heuristic, with the handle's workspace. Its answer has what a
 * grid does not always show: the number of splits, and the kernel's option. */
static int ask_heuristic(Answer *answer, LtCall *lt, const Call *call) {
    const uint64_t bytes = call->has_bias ? LT_WORKSPACE_BYTES : WORKSPACE_BYTES;
    const uint32_t alignment = 1U << __builtin_ctz(call->byte_offset | 256);
    cublasLtMatmulPreferenceOpaque_t preference;
    int count = 0;
    TRY(describe(lt, call));
    TRY(cublasLtMatmulPreferenceInit(&preference));
    TRY(cublasLtMatmulPreferenceSetAttribute(&preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                             &bytes, sizeof bytes));
    for (int operand = CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
         operand <= CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES; operand++)
        TRY(cublasLtMatmulPreferenceSetAttribute(&preference, operand, &alignment,
                                                 sizeof alignment));
    TRY(cublasLtMatmulAlgoGetHeuristic((cublasLtHandle_t)handle, &lt->operation, &lt->a, &lt->b,
                                       &lt->c, &lt->c, &preference, 1, &lt->choice, &count));
    if (count == 0) return CUBLAS_STATUS_NOT_SUPPORTED;
    TRY(read_choice(&answer->algorithm, lt, CUBLASLT_ALGO_CONFIG_ID));
    TRY(read_choice(&answer->splits, lt, CUBLASLT_ALGO_CONFIG_SPLITK_NUM));
    return read_choice(&answer->option, lt, CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION);
}

static int call_cublaslt(LtCall *lt, const Call *call) {
    return cublasLtMatmul((cublasLtHandle_t)handle, &lt->operation, &one, address(call, 0), &lt->a,
                          address(call, 1), &lt->b, &zero, address(call, 2), &lt->c,
                          address(call, 2), &lt->c, &lt->choice.algo, (void *)workspace,
                          LT_WORKSPACE_BYTES, stream);
}

static int read_kernels(Kernel *kernels, CUgraph graph) {
    CUgraphNode nodes[MOST_NODES];
    size_t count = MOST_NODES;
    TRY(cuGraphGetNodes(graph, nodes, &count));
    for (size_t i = 0, found = 0; i < count; i++) {
        CUgraphNodeType type;
        CUDA_KERNEL_NODE_PARAMS node;
        TRY(cuGraphNodeGetType(nodes[i], &type));
        if (type != CU_GRAPH_NODE_TYPE_KERNEL) continue;
        if (found == MOST_KERNELS) return CUDA_ERROR_NOT_SUPPORTED;
        TRY(cuGraphKernelNodeGetParams(nodes[i], &node));
        Kernel *kernel = &kernels[found++];
        *kernel = (Kernel){NULL,
                           {node.gridDimX, node.gridDimY, node.gridDimZ},
                           {node.blockDimX, node.blockDimY, node.blockDimZ}};
        if (!node.func || cuFuncGetName(&kernel->name, node.func) != CUDA_SUCCESS)
            TRY(cuKernelGetName(&kernel->name, node.kern ? node.kern : (CUkernel)node.func));
    }
    return 0;
}

/* nvjet's kernels are slow to launch, and their order depends only on the number of splits. */
static int repeats_nvjet(const Answer *answer, const Answer *before) {
    return before && before->status == 0 && before->algorithm == NVJET_ALGORITHM &&
           answer->algorithm == NVJET_ALGORITHM && answer->splits == before->splits;
}

static int capture_one(Answer *answer, const Answer *before, const Call *call) {
    LtCall lt;
    CUgraph graph;
    TRY(ask_heuristic(answer, &lt, call));
    if (repeats_nvjet(answer, before)) {
        *answer = *before;
        return 0;
    }
    TRY(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    int status = call->has_bias ? call_cublaslt(&lt, call) : call_cublas(call);
    TRY(cuStreamEndCapture(stream, &graph));
    if (status == 0) status = read_kernels(answer->kernels, graph);
    cuGraphDestroy(graph);
    return status;
}

/* The calls differ only in their sizes and alignments. The answers start as zeros. */
void capture(Answer *answers, const Call *calls, int count) {
    for (int i = 0; i < count; i++)
        answers[i].status = capture_one(&answers[i], i > 0 ? &answers[i - 1] : NULL, &calls[i]);
}
