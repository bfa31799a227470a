// Attention as a batch of "stacks". A stack holds the queries of all the heads that share one head
// of keys and one of values, so that a tile of its rows reads those once. Its rows go through the
// heads first, and then through the queries.
#pragma once

#include "backends/cuda/common/access.cuh"
#include "ops/attention/invariant.h"

namespace {

struct Stacks {
    Attention attention;
    int64_t count, rows;
    Divider heads;                        // in a stack
    Divider per_sample;                   // stacks
    Divider per_key_head, per_value_head; // stacks

    static Stacks of(const Attention &attention) {
        const int64_t heads = shared_heads(&attention), per_sample = attention.query.count / heads;
        return {attention,
                attention.batch * per_sample,
                heads * attention.queries,
                Divider::by(heads),
                Divider::by(per_sample),
                Divider::by(per_sample / attention.key.count),
                Divider::by(per_sample / attention.value.count)};
    }
};

struct Stack {
    const Stacks &all;
    int64_t sample, place;

    __device__ Stack(const Stacks &all, int64_t index)
        : all(all), sample(all.per_sample.quotient(index)), place(all.per_sample.remainder(index)) {
    }

    __device__ int64_t query_of(int64_t row) const {
        return all.heads.quotient(row);
    }
    __device__ int64_t head_of(int64_t row) const {
        return place * all.heads.divisor + all.heads.remainder(row);
    }

    // The number of keys, from the first, that a causal mask leaves to this row and those above.
    __device__ int64_t keys_up_to(int64_t row) const {
        const int64_t keys = all.attention.keys;
        return all.attention.is_causal ? min_i64(query_of(row) + 1, keys) : keys;
    }

    __device__ char *address(const Heads &heads, int64_t head, int64_t row) const {
        return heads.data +
               dtype_size(heads.dtype) * (sample * heads.batch_stride + head * heads.head_stride +
                                          row * heads.row_stride);
    }
    // In the query, the bias or the output.
    __device__ char *row_in(const Heads &heads, int64_t row) const {
        return address(heads, head_of(row), query_of(row));
    }
    __device__ const char *keys() const {
        return address(all.attention.key, all.per_key_head.quotient(place), 0);
    }
    __device__ const char *values() const {
        return address(all.attention.value, all.per_value_head.quotient(place), 0);
    }

    // The log-sum-exp must be wanted.
    __device__ char *logsumexp_of(int64_t row) const {
        const Attention &a = all.attention;
        return a.logsumexp + ((sample * a.query.count + head_of(row)) * a.queries + query_of(row)) *
                                 dtype_size(logsumexp_dtype());
    }
    __device__ tn_dtype logsumexp_dtype() const {
        return all.attention.query.dtype == TN_FLOAT64 ? TN_FLOAT64 : TN_FLOAT32;
    }
};

// Calls `body` with a value of a floating dtype's C++ type. Choosing once, outside a loop, lets the
// loop have several loads in flight.
template <typename Body>
__device__ __forceinline__ void with_element(tn_dtype dtype, Body body) {
    if (dtype == TN_FLOAT32)
        body(float());
    else if (dtype == TN_BFLOAT16)
        body(nv_bfloat16());
    else if (dtype == TN_FLOAT16)
        body(half());
    else
        body(double());
}

template <typename Element>
__device__ Value element_at(const char *data, int64_t index) {
    const Element x = reinterpret_cast<const Element *>(data)[index];
    if constexpr (sizeof x == 2)
        return Value(float(x));
    else
        return Value(x);
}

} // namespace
