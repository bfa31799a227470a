/* The storage-only dtypes, and int16. */
#include "tests/harness.h"

static const tn_dtype narrow_and_unsigned[] = {TN_FLOAT8_E4M3FN, TN_FLOAT8_E5M2, TN_UINT16,
                                               TN_UINT32,        TN_UINT64,      TN_INT16};
enum { FLOAT8_DTYPES = 2, STORAGE_ONLY_DTYPES = 5 };

static tn_tensor *converted(const tn_tensor *x, tn_dtype dtype) {
    tn_tensor **y = slot();
    OK(tn_to(context, y, x, dtype));
    return *y;
}

static tn_tensor *of_bytes(const void *bytes, int64_t count, tn_dtype dtype) {
    tn_tensor **x = slot();
    OK(tn_from_host(NULL, x, bytes, TN_INTS(count), dtype, device));
    return *x;
}

static double magnitude_of(int code, const tn_dtype_info *format) {
    const int exponent = code >> format->mantissa_bits,
              fraction = code & ((1 << format->mantissa_bits) - 1);
    return ldexp((fraction * format->epsilon + (exponent > 0)) * format->smallest_normal,
                 exponent > 0 ? exponent - 1 : 0);
}

START_TEST(every_float8_widens_exactly) {
    const tn_dtype dtype = narrow_and_unsigned[_i];
    const tn_dtype_info *format = tn_dtype_describe(dtype);
    uint8_t codes[256];
    for (int code = 0; code < 256; code++)
        codes[code] = (uint8_t)code;
    for (int d = 0; d < FLOAT_DTYPES; d++) {
        const double *values = values_of(converted(of_bytes(codes, 256, dtype), dtypes[d]));
        for (int code = 0; code < 256; code++) {
            const double magnitude = magnitude_of(code % 128, format), x = values[code];
            if (magnitude <= format->highest)
                ck_assert(fabs(x) == magnitude && !signbit(x) == (code < 128));
            else if (dtype == TN_FLOAT8_E5M2 && code % 128 == 0x7c)
                ck_assert(isinf(x) && (x > 0) == (code < 128));
            else
                ck_assert(isnan(x));
        }
    }
}
END_TEST

/* The code after the highest finite one stands for overflow. */
START_TEST(float8_rounds_to_nearest_even) {
    const tn_dtype dtype = narrow_and_unsigned[_i];
    const tn_dtype_info *format = tn_dtype_describe(dtype);
    enum { COUNT = 3 * 128 };
    float floats[COUNT] = {0};
    uint8_t codes[COUNT] = {0};
    for (int code = 0, i = 0; magnitude_of(code, format) <= format->highest; code++) {
        const float tie = (float)(magnitude_of(code, format) + magnitude_of(code + 1, format)) / 2;
        floats[i] = -nextafterf(tie, 0), codes[i++] = (uint8_t)(code + 128);
        floats[i] = tie, codes[i++] = (uint8_t)(code + code % 2);
        floats[i] = nextafterf(tie, INFINITY), codes[i++] = (uint8_t)(code + 1);
    }
    floats[COUNT - 1] = NAN, codes[COUNT - 1] = 0x7f;
    floats[COUNT - 2] = 1e30F, codes[COUNT - 2] = dtype == TN_FLOAT8_E5M2 ? 0x7c : 0x7f;
    const tn_tensor *x = of_bytes(floats, COUNT, TN_FLOAT32);
    ck_assert(same_bits(converted(x, dtype), of_bytes(codes, COUNT, dtype)));
}
END_TEST

START_TEST(only_pytorch_rounds_twice) {
    const bool imitates = is_backend("torch") || device.type == TN_DEVICE_SIM;
    HOLDS(converted(VECTOR(TN_FLOAT64, 17 + 0x1p-40), TN_FLOAT8_E4M3FN), imitates ? 16 : 18);
    HOLDS(converted(VECTOR(TN_INT32, 0x1.01p30 + 1), TN_BFLOAT16), imitates ? 0x1p30 : 0x1.02p30);
}
END_TEST

START_TEST(small_integers_survive_every_conversion) {
    const tn_dtype dtype = narrow_and_unsigned[_i];
    const tn_ints shape = TN_INTS(3, 24, 17);
    for (int d = 0; d < ALL_DTYPES - 1 + COUNT_OF(narrow_and_unsigned); d++) {
        const tn_dtype other =
            d < ALL_DTYPES - 1 ? dtypes[d] : narrow_and_unsigned[d - (ALL_DTYPES - 1)];
        const double *values = values_of(random_tensor(shape, TN_INT8, DENSE, 0, 9));
        for (Layout layout = 0; layout < LAYOUTS; layout++) {
            tn_tensor *there = guarded(shape, dtype, layout), *back = guarded(shape, other, DENSE);
            OK(tn_copy(context, there, tensor_of(shape, other, values)));
            OK(tn_copy(context, back, there));
            ck_assert_mem_eq(values_of(back), values, (size_t)count_of(shape) * sizeof *values);
        }
        release_kept();
    }
    HOLDS(converted(VECTOR(dtype, 0, 2), TN_BOOL), 0, 1);
}
END_TEST

START_TEST(the_upper_half_of_uint64_is_positive) {
    const uint64_t half = UINT64_C(1) << 63;
    const tn_tensor *x =
        of_bytes((uint64_t[]){half, UINT64_MAX, half + (UINT64_C(1) << 39) + 1}, 3, TN_UINT64);
    HOLDS(x, 0x1p63, 0x1p64, 0x1p63 + 0x1p39);
    HOLDS(converted(x, TN_FLOAT32), 0x1p63, 0x1p64, 0x1p63 + 0x1p40);
    HOLDS(converted(x, TN_UINT16), 0, 65535, 1);
    HOLDS(converted(VECTOR(TN_FLOAT32, 0x1.8p63, 3.9), TN_UINT64), 0x1.8p63, 3);
    HOLDS(converted(VECTOR(TN_INT8, -1), TN_UINT32), 0x1p32 - 1);

    tn_tensor **equal = slot(), **halved = slot(), **full = slot();
    OK(tn_eq(context, equal, x,
             of_bytes((uint64_t[]){UINT64_MAX - 1, UINT64_MAX, half}, 3, TN_UINT64)));
    HOLDS(*equal, 0, 1, 0);
    OK(tn_mul(context, halved, x, number(0.5)));
    HOLDS(*halved, 0x1p62, 0x1p63, 0x1p62 + 0x1p39);
    OK(tn_full(context, full, TN_INTS(2), 0x1.8p63, TN_UINT64, device));
    HOLDS(*full, 0x1.8p63, 0x1.8p63);

    tn_call *call;
    OK(tn_call_create(&call, "eq"));
    FAILS(tn_call_set(call, "other", "9223372036854775809"), TN_ERROR_ARGUMENT, "beyond int64");
    tn_call_release(call);
}
END_TEST

START_TEST(storage_only_tensors_move_and_compare) {
    const tn_dtype dtype = narrow_and_unsigned[_i];
    const tn_tensor *x = VECTOR(dtype, 1, 2, 96), *y = VECTOR(dtype, 1, 3, 0);
    tn_tensor **joined = slot(), **picked = slot(), **differs = slot(), **chosen = slot();
    OK(tn_cat(context, joined, (tn_tensors){(const tn_tensor *[]){x, y}, 2}, 0));
    OK(tn_index_select(context, picked, *joined, 0, VECTOR(TN_INT64, 4, 2)));
    HOLDS(*picked, 3, 96);
    OK(tn_ne(context, differs, x, y));
    HOLDS(*differs, 0, 1, 1);
    OK(tn_where(context, chosen, VECTOR(TN_BOOL, 0, 0, 1), x, y));
    HOLDS(*chosen, 1, 3, 96);
    ck_assert(tn_tensor_dtype(*picked) == dtype && tn_tensor_dtype(*chosen) == dtype);
}
END_TEST

START_TEST(arithmetic_refuses_storage_only_dtypes) {
    const tn_dtype dtype = narrow_and_unsigned[_i];
    const tn_tensor *x = VECTOR(dtype, 1, 2);
    const char *name = tn_dtype_name(dtype);
    ck_assert(tn_dtype_describe(dtype)->is_storage_only);
    FAILS(tn_add(context, slot(), x, x, 1), TN_ERROR_DTYPE, name);
    FAILS(tn_lt(context, slot(), x, x), TN_ERROR_DTYPE, name);
    FAILS(tn_amax(context, slot(), x, TN_NO_INTS, false), TN_ERROR_DTYPE, name);
    FAILS(tn_arange(context, slot(), 0, 3, 1, dtype, device), TN_ERROR_DTYPE, name);
    FAILS(tn_eq(context, slot(), x, VECTOR(TN_INT64, 1)), TN_ERROR_DTYPE, "no common dtype");

    tn_dtype common = TN_NO_DTYPE;
    const tn_status status = tn_promote_types(&common, dtype, TN_FLOAT16);
    ck_assert(_i < FLOAT8_DTYPES ? status == TN_ERROR_DTYPE : common == TN_FLOAT16);
}
END_TEST

START_TEST(int16_computes_and_wraps_round) {
    tn_tensor **mixed = slot(), **wrapped = slot(), **total = slot();
    OK(tn_add(context, mixed, VECTOR(TN_INT8, -128, 127), VECTOR(TN_UINT8, 0, 255), 1));
    ck_assert_int_eq(tn_tensor_dtype(*mixed), TN_INT16);
    OK(tn_mul(context, wrapped, *mixed, VECTOR(TN_INT16, 2, 100)));
    HOLDS(*wrapped, -256, 38200 - 65536);
    OK(tn_sum(context, total, VECTOR(TN_INT16, 30000, 30000), TN_NO_INTS, false, TN_NO_DTYPE));
    HOLDS(*total, 60000);
}
END_TEST

void add_cast_tests(TCase *tests) {
    tcase_add_loop_test(tests, every_float8_widens_exactly, 0, FLOAT8_DTYPES);
    tcase_add_loop_test(tests, float8_rounds_to_nearest_even, 0, FLOAT8_DTYPES);
    tcase_add_test(tests, only_pytorch_rounds_twice);
    tcase_add_loop_test(tests, small_integers_survive_every_conversion, 0,
                        COUNT_OF(narrow_and_unsigned));
    tcase_add_test(tests, the_upper_half_of_uint64_is_positive);
    tcase_add_loop_test(tests, storage_only_tensors_move_and_compare, 0,
                        COUNT_OF(narrow_and_unsigned));
    tcase_add_loop_test(tests, arithmetic_refuses_storage_only_dtypes, 0, STORAGE_ONLY_DTYPES);
    tcase_add_test(tests, int16_computes_and_wraps_round);
}
