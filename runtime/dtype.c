#include "runtime/dtype.h"

#include "runtime/dlpack_abi.h"
#include "runtime/text.h"

#include <float.h>
#include <string.h>

#define TRAITS(id, kind, size, name, exponent, mantissa, epsilon, normal, lowest, highest, opmath, \
               ...)                                                                                \
    [id] = {{name, kind, size, exponent, mantissa, epsilon, normal, lowest, highest, opmath,       \
             STORAGE_ONLY_MASK >> id & 1},                                                         \
            __VA_ARGS__},
static const DtypeTraits traits[DTYPE_END] = {ALL_DTYPE_ROWS(TRAITS)};

_Static_assert(DTYPE_END <= 32, "dtype_size packs two bits for each dtype into 64");
#define CHECK_SIZE(id, kind, size, ...)                                                            \
    _Static_assert(size == 1 || size == 2 || size == 4 || size == 8, "see dtype_size");
STORABLE_DTYPES(CHECK_SIZE)

/* A switch, so that a dtype without a row does not compile. */
const DtypeTraits *dtype_traits(tn_dtype dtype) {
    switch (dtype) {
        ALL_DTYPE_ROWS(DTYPE_CASE)
        return &traits[dtype];
    case TN_NO_DTYPE: break;
    }
    return NULL;
}

const tn_dtype_info *tn_dtype_describe(tn_dtype dtype) {
    const DtypeTraits *found = dtype_traits(dtype);
    return found ? &found->info : NULL;
}

const char *tn_dtype_name(tn_dtype dtype) {
    const tn_dtype_info *info = tn_dtype_describe(dtype);
    return info ? info->name : "none";
}

static bool is_same_text(const char *optional, const char *text) {
    return optional && strcmp(optional, text) == 0;
}

static bool is_called(const DtypeTraits *candidate, const char *name) {
    for (int i = 0; i < COUNT_OF(candidate->aliases); i++)
        if (is_same_text(candidate->aliases[i], name)) return true;
    return is_same_text(candidate->info.name, name);
}

tn_status tn_dtype_parse(tn_dtype *dtype, const char *name) {
    TRY(REQUIRE(dtype));
    TRY(REQUIRE(name));
    const char *bare = unqualified(name);
    char lower[16] = "";
    for (size_t i = 0; bare[i] && i + 1 < sizeof lower; i++)
        lower[i] = lower_case(bare[i]);

    for (tn_dtype candidate = TN_FLOAT64; tn_dtype_describe(candidate); candidate++) {
        if (!is_called(&traits[candidate], lower)) continue;
        *dtype = candidate;
        return TN_OK;
    }
    Suggestion suggestion = {.typed = name};
    for (tn_dtype candidate = TN_FLOAT64; tn_dtype_describe(candidate); candidate++)
        suggestion_offer(&suggestion, traits[candidate].info.name);
    return fail_unknown("dtype", &suggestion);
}

tn_dtype dtype_from_safetensors(const char *tag) {
    for (tn_dtype dtype = TN_FLOAT64; dtype_traits(dtype); dtype++)
        if (is_same_text(traits[dtype].safetensors, tag)) return dtype;
    return TN_NO_DTYPE;
}

tn_dtype dtype_from_numpy(const char *code) {
    for (tn_dtype dtype = TN_FLOAT64; dtype_traits(dtype); dtype++)
        if (is_same_text(traits[dtype].numpy, code)) return dtype;
    return TN_NO_DTYPE;
}

tn_dtype dtype_from_dlpack(int code, int bits) {
    for (tn_dtype dtype = TN_FLOAT64; dtype_traits(dtype); dtype++) {
        const DtypeTraits *row = &traits[dtype];
        if (!row->how_to_use && row->dlpack == code && 8 * row->info.size == bits) return dtype;
    }
    return TN_NO_DTYPE;
}

tn_status check_storable(tn_dtype dtype) {
    const DtypeTraits *found = dtype_traits(dtype);
    if (!found) return FAIL(TN_ERROR_DTYPE, "%d is not a dtype", (int)dtype);
    if (found->how_to_use)
        return FAIL(TN_ERROR_DTYPE, "no tensor holds %s; %s", found->info.name, found->how_to_use);
    return TN_OK;
}

tn_status require_arithmetic(tn_dtype dtype, const char *name) {
    if (!is_storage_only(dtype)) return TN_OK;
    return FAIL(TN_ERROR_DTYPE, "'%s' is %s, which is only for storage here; convert with 'to'",
                name, tn_dtype_name(dtype));
}

tn_status require_floating(tn_dtype dtype) {
    return is_floating(dtype)
               ? TN_OK
               : FAIL(TN_ERROR_DTYPE, "expected a floating dtype, not %s", tn_dtype_name(dtype));
}
