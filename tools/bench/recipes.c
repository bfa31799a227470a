#include "tools/bench/recipes.h"

#include <string.h>

static const Shapes matrix = {NULL, 1, {2, {4096, 4096}}, {2, {16384, 8192}}};
static const Shapes vector = {"N", 1, {1, {1 << 24}}, {1, {1 << 27}}};
static const Shapes table = {"ROWSxWIDTH", 2, {2, {16384, 1024}}, {2, {131072, 1024}}};
static const Shapes planes = {NULL, 2, {4, {64, 64, 64, 64}}, {4, {128, 64, 112, 112}}};
static const Shapes maps = {"NxCxHxW", 4, {4, {8, 128, 28, 28}}, {4, {128, 256, 28, 28}}};
static const Shapes cube = {"MxKxN", 3, {3, {1024, 1024, 1024}}, {3, {4096, 4096, 4096}}};
static const Shapes cubes = {"BxMxKxN", 4, {4, {16, 256, 256, 256}}, {4, {64, 1024, 1024, 1024}}};
static const Shapes heads = {"BxHxLxD", 4, {4, {1, 12, 512, 64}}, {4, {8, 12, 1024, 64}}};

#define INPUT                                                                                      \
    { "input", "*", NORMAL, VALUES }
#define TENSOR(name, sizes)                                                                        \
    { name, sizes, NORMAL, VALUES }
#define STATISTIC(name, sizes)                                                                     \
    { name, sizes, POSITIVE, STATISTICS }

static const Recipe recipes[] = {
    {"add sub mul maximum minimum eq ne lt le gt ge", &matrix,
     .operands = {INPUT, TENSOR("other", "*")}},
    {"div", &matrix, .operands = {INPUT, {"other", "*", POSITIVE, VALUES}}},
    {"pow", &matrix, .operands = {{"input", "*", POSITIVE, VALUES}, TENSOR("exponent", "*")}},
    {"log sqrt rsqrt", &matrix, .operands = {{"input", "*", POSITIVE, VALUES}}},
    {"addcmul", &matrix, .operands = {INPUT, TENSOR("tensor1", "*"), TENSOR("tensor2", "*")}},
    {"clamp", &matrix, {INPUT}, .defaults = {"min=-1", "max=1"}},
    {"where", &matrix, .operands = {INPUT, TENSOR("other", "*"), {"condition", "*", BELOW, MASK}}},
    {"masked_fill", &matrix, {INPUT, {"mask", "*", BELOW, MASK}}, .defaults = {"value=0"}},
    {"to", &matrix, {INPUT}, .defaults = {"dtype=float16"}},

    {"sum mean var std vector_norm amax amin argmax argmin logsumexp cumsum softmax log_softmax",
     &matrix,
     {INPUT},
     .defaults = {"dim=-1"}},
    {"prod", &matrix, {{"input", "*", NEAR_ONE, VALUES}}, .defaults = {"dim=-1"}},
    {"_softmax_backward_data _log_softmax_backward_data",
     &matrix,
     {TENSOR("grad_output", "*"), TENSOR("output", "*")},
     .defaults = {"dim=-1"}},

    {"batch_norm native_batch_norm",
     &planes,
     {INPUT, STATISTIC("weight", "b"), STATISTIC("bias", "b"), STATISTIC("running_mean", "b"),
      STATISTIC("running_var", "b")},
     .defaults = {"training=true"}},
    {"native_batch_norm_backward",
     &planes,
     {INPUT, TENSOR("grad_out", "*"), STATISTIC("weight", "b"), STATISTIC("save_mean", "b"),
      STATISTIC("save_invstd", "b")},
     .defaults = {"train=true"}},
    {"layer_norm native_layer_norm", &matrix,
     .operands = {INPUT,
                  TENSOR("weight", "z"),
                  TENSOR("bias", "z"),
                  {"normalized_shape", "z", .role = SIZES}}},
    {"native_layer_norm_backward", &matrix,
     .operands = {INPUT,
                  TENSOR("grad_out", "*"),
                  TENSOR("weight", "z"),
                  STATISTIC("mean", "<1"),
                  STATISTIC("rstd", "<1"),
                  {"normalized_shape", "z", .role = SIZES}}},
    {"rms_norm",
     &matrix,
     {INPUT, TENSOR("weight", "z"), {"normalized_shape", "z", .role = SIZES}},
     .defaults = {"eps=1e-6"}},
    {"group_norm",
     &planes,
     {INPUT, TENSOR("weight", "b"), TENSOR("bias", "b")},
     .defaults = {"num_groups=32"}},

    {"matmul", &cube, .operands = {TENSOR("input", "ab"), TENSOR("other", "bc")}},
    {"addmm", &cube,
     .operands = {TENSOR("mat1", "ab"), TENSOR("mat2", "bc"), TENSOR("input", "c")}},
    {"linear", &cube, .operands = {TENSOR("input", "ab"), TENSOR("weight", "cb")}},
    {"_int_mm", &cube, {TENSOR("input", "ab"), TENSOR("mat2", "bc")}, .dtype = TN_INT8},
    {"mma",
     &cube,
     {TENSOR("a", "ab"), TENSOR("b", "bc"), {"c", "ac", NORMAL, TOTALS}},
     .dtype = TN_FLOAT16},
    {"bmm", &cubes, .operands = {TENSOR("input", "abc"), TENSOR("mat2", "acd")}},
    {"baddbmm", &cubes,
     .operands = {TENSOR("batch1", "abc"), TENSOR("batch2", "acd"), TENSOR("input", "d")}},
    {"scaled_dot_product_attention", &heads,
     .operands = {TENSOR("query", "*"), TENSOR("key", "*"), TENSOR("value", "*")}},

    {"conv2d", &maps, {INPUT, TENSOR("weight", "bb33")}, .defaults = {"padding=1"}},
    {"convolution_backward",
     &maps,
     {INPUT, TENSOR("grad_output", "*"), TENSOR("weight", "bb33")},
     .defaults = {"padding=1"}},
    {"max_pool2d avg_pool2d", &planes, {INPUT}, .defaults = {"kernel_size=3", "stride=2"}},
    {"adaptive_avg_pool2d", &planes, {INPUT}, .defaults = {"output_size=1"}},

    {"index_select", &matrix, {INPUT, {"index", "a", BELOW, INDICES}}, .defaults = {"dim=0"}},
    {"embedding", &table, .operands = {TENSOR("weight", "*"), {"input", "a", BELOW, INDICES}}},
    {"cat", &matrix, .operands = {TENSOR("tensors.0", "*"), TENSOR("tensors.1", "*")}},

    {"full", &matrix, {{"size", "*", .role = SIZES}}, .defaults = {"fill_value=1"}},
    {"arange", &vector, .operands = {{"end", "a", .role = SIZES}}},
    {"uniform normal", &matrix, {{"size", "*", .role = SIZES}}, .defaults = {"seed=0"}},
};

bool is_among(const char *word, const char *words) {
    const size_t length = strlen(word);
    for (const char *at = words; length > 0 && (at = strstr(at, word)); at++)
        if ((at == words || at[-1] == ' ') && (at[length] == ' ' || !at[length])) return true;
    return false;
}

const Recipe *find_recipe(const char *op) {
    static const Recipe unary = {"", &matrix, .operands = {INPUT}};
    for (int i = 0; i < COUNT_OF(recipes); i++)
        if (is_among(op, recipes[i].ops)) return &recipes[i];
    return &unary;
}

bool suits_shape(const Recipe *recipe, const Dims *shape) {
    const Shapes *shapes = recipe->shapes;
    return shapes->meaning ? shape->rank == shapes->fewest_dims
                           : shape->rank >= shapes->fewest_dims;
}

Dims operand_dims(const Operand *operand, const Dims *shape) {
    Dims dims = {0};
    for (const char *size = operand->sizes; *size; size++) {
        if (*size == '*' || *size == '<') {
            dims = *shape;
            dims.rank -= *size == '<';
        } else if (*size >= 'a') {
            dims.sizes[dims.rank++] = shape->sizes[*size == 'z' ? shape->rank - 1 : *size - 'a'];
        } else {
            dims.sizes[dims.rank++] = *size - '0';
        }
    }
    return dims;
}
