#include "runtime/dtype.h"

#include "runtime/text.h"

#include <float.h>
#include <string.h>

static const tn_dtype_info dtypes[] = {
    [TN_FLOAT64] = {"float64", TN_KIND_FLOAT, 8, 11, 52, 0x1p-52, DBL_MIN, -DBL_MAX, DBL_MAX,
                    TN_FLOAT64},
    [TN_FLOAT32] = {"float32", TN_KIND_FLOAT, 4, 8, 23, 0x1p-23, 0x1p-126, -0x1.fffffep127,
                    0x1.fffffep127, TN_FLOAT32},
    [TN_FLOAT16] = {"float16", TN_KIND_FLOAT, 2, 5, 10, 0x1p-10, 0x1p-14, -65504, 65504,
                    TN_FLOAT32},
    [TN_BFLOAT16] = {"bfloat16", TN_KIND_FLOAT, 2, 8, 7, 0x1p-7, 0x1p-126, -0x1.fep127, 0x1.fep127,
                     TN_FLOAT32},
    [TN_INT64] = {"int64", TN_KIND_INTEGER, 8, 0, 63, 0, 1, -0x1p63, 0x1p63, TN_INT64},
    [TN_INT32] = {"int32", TN_KIND_INTEGER, 4, 0, 31, 0, 1, INT32_MIN, INT32_MAX, TN_INT32},
    [TN_INT8] = {"int8", TN_KIND_INTEGER, 1, 0, 7, 0, 1, INT8_MIN, INT8_MAX, TN_INT8},
    [TN_UINT8] = {"uint8", TN_KIND_INTEGER, 1, 0, 8, 0, 1, 0, UINT8_MAX, TN_UINT8},
    [TN_BOOL] = {"bool", TN_KIND_BOOL, 1, 0, 1, 0, 1, 0, 1, TN_BOOL},
    [TN_TF32] = {"tf32", TN_KIND_FLOAT, 4, 8, 10, 0x1p-10, 0x1p-126, -0x1.ffcp127, 0x1.ffcp127,
                 TN_FLOAT32},
    [TN_FLOAT80] = {"float80", TN_KIND_FLOAT, 16, 15, 63, 0x1p-63, DBL_MIN, -DBL_MAX, DBL_MAX,
                    TN_FLOAT80},
};

static const struct {
    const char *name;
    tn_dtype dtype;
} aliases[] = {
    {"double", TN_FLOAT64}, {"fp64", TN_FLOAT64},   {"f64", TN_FLOAT64},  {"float", TN_FLOAT32},
    {"fp32", TN_FLOAT32},   {"f32", TN_FLOAT32},    {"half", TN_FLOAT16}, {"fp16", TN_FLOAT16},
    {"f16", TN_FLOAT16},    {"bf16", TN_BFLOAT16},  {"long", TN_INT64},   {"i64", TN_INT64},
    {"int", TN_INT32},      {"i32", TN_INT32},      {"i8", TN_INT8},      {"u8", TN_UINT8},
    {"x87", TN_FLOAT80},    {"single", TN_FLOAT32},
};

const tn_dtype_info *tn_dtype_describe(tn_dtype dtype) {
    return dtype > TN_NO_DTYPE && dtype < COUNT_OF(dtypes) ? &dtypes[dtype] : NULL;
}

const char *tn_dtype_name(tn_dtype dtype) {
    const tn_dtype_info *info = tn_dtype_describe(dtype);
    return info ? info->name : "none";
}

tn_status tn_dtype_parse(tn_dtype *dtype, const char *name) {
    TRY(REQUIRE(dtype));
    TRY(REQUIRE(name));
    const char *bare = unqualified(name);
    char lower[16] = "";
    for (size_t i = 0; bare[i] && i + 1 < sizeof lower; i++)
        lower[i] = lower_case(bare[i]);

    const char *canonical = lower;
    for (int i = 0; i < COUNT_OF(aliases); i++)
        if (strcmp(lower, aliases[i].name) == 0) canonical = dtypes[aliases[i].dtype].name;

    for (tn_dtype candidate = TN_FLOAT64; tn_dtype_describe(candidate); candidate++) {
        if (strcmp(canonical, dtypes[candidate].name) != 0) continue;
        *dtype = candidate;
        return TN_OK;
    }
    Suggestion suggestion = {.typed = name};
    for (tn_dtype candidate = TN_FLOAT64; tn_dtype_describe(candidate); candidate++)
        suggestion_offer(&suggestion, dtypes[candidate].name);
    return fail_unknown("dtype", &suggestion);
}

tn_status check_storable(tn_dtype dtype) {
    if (dtype == TN_TF32)
        return FAIL(TN_ERROR_DTYPE, "no tensor holds tf32; use float32 and set matmul_tf32");
    if (dtype == TN_FLOAT80)
        return FAIL(TN_ERROR_DTYPE, "no tensor holds float80; set accumulator=float80");
    if (!tn_dtype_describe(dtype)) return FAIL(TN_ERROR_DTYPE, "%d is not a dtype", (int)dtype);
    return TN_OK;
}

tn_status require_floating(tn_dtype dtype) {
    return is_floating(dtype)
               ? TN_OK
               : FAIL(TN_ERROR_DTYPE, "expected a floating dtype, not %s", tn_dtype_name(dtype));
}
