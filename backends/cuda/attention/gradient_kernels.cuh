// The two kernels of attention's gradients, which follow backends/replay/gradient_tiles.h. `Core`
// has the tensor cores' instructions, and heads are padded with zeros to PANELS panels.
#pragma once

#include "backends/cuda/attention/gradient_scores.cuh"

namespace {

// The panels of a gradient that fit a block's registers. Wider heads take two blocks along y.
template <int PANELS>
constexpr int HELD = PANELS < 2 ? PANELS : 2;

// The scores' products and the weights' gradients, for the block's own rows and a stage's.
template <typename Core, int PANELS>
__device__ void multiply_pairs(Fragment &products, Fragment &of_weights,
                               const TilePair<PANELS> &own, const TilePair<PANELS> &stage) {
    Core::begin();
    Core::template multiply_rows<PANELS>(products, own.first, stage.first);
    Core::template multiply_rows<PANELS>(of_weights, own.second, stage.second);
    Core::finish();
    hopper::pin_registers(products);
    hopper::pin_registers(of_weights);
}

// The block's panels of a gradient.
template <typename Core, int PANELS>
struct GradientSums {
    Fragment panels[HELD<PANELS>] = {};

    __device__ static int first_panel() {
        return PANELS > HELD<PANELS> ? blockIdx.y * HELD<PANELS> : 0;
    }

    __device__ void pin() {
        for (Fragment &panel : panels)
            hopper::pin_registers(panel);
    }

    // Adds factors @ tile.
    __device__ void add(const PackedFragment &factors, const char *tile) {
#pragma unroll
        for (int p = 0; p < HELD<PANELS>; p++)
            Core::add_product(panels[p], factors, tile + (first_panel() + p) * PANEL_BYTES);
    }

    __device__ void store(const Matrix &gradient, int top, float scale, char *room) const {
#pragma unroll
        for (int p = 0; p < HELD<PANELS>; p++)
            store_panel<typename Core::Element>(gradient, top, (first_panel() + p) * PANEL_COLUMNS,
                                                panels[p], scale, room);
    }
};

template <typename Core>
__device__ void wait_for_stage() {
    wait_for_chunks();
    Core::publish_tiles();
    __syncthreads();
}

// Every warp finds the same, and the first records the spans.
__device__ inline Sight look_at_keys(Range *spans, const GradientJob &job, const Place &place) {
    Sight sight = {{INT_MAX, 0}, {0, INT_MAX}, true};
    for (int row = threadIdx.x % WARP_THREADS; row < GRADIENT_TILE; row += WARP_THREADS) {
        const int query = place.first_query(place.tile) + row;
        const Span span = query < 0 ? Span() : span_of(job.attention, job.spans, place.row(query));
        if (threadIdx.x < WARP_THREADS) spans[row] = {span.first, span.end};
        sight.hull = {min(sight.hull.first, span.first), max(sight.hull.end, span.end)};
        sight.core = {max(sight.core.first, span.first),
                      min(sight.core.end, span.is_plain ? span.end : INT_MIN)};
        sight.is_plain &= span.is_plain;
    }
    return {{__reduce_min_sync(~0U, sight.hull.first), __reduce_max_sync(~0U, sight.hull.end)},
            {__reduce_max_sync(~0U, sight.core.first), __reduce_min_sync(~0U, sight.core.end)},
            bool(__all_sync(~0U, sight.is_plain))};
}

// One lane's share of the first sweep, for row `half` of its two.
struct RunningSums {
    Tally tally = empty_tally();
    float weighted = 0;

    __device__ void take(const Fragment &scores, const Fragment &of_weights, int half) {
        float next = tally.largest;
#pragma unroll
        for (int i = 2 * half; i < FRAGMENT; i += 4)
            next = fmaxf(next, fmaxf(scores[i], scores[i + 1]));
        for (int distance = 1; distance < ROW_LANES; distance *= 2)
            next = fmaxf(next, __shfl_xor_sync(~0U, next, distance));
        const float decay = weight_of(tally.largest, next);
        tally = {next, tally.weights * decay};
        weighted *= decay;
#pragma unroll
        for (int pair = 2 * half; pair < FRAGMENT; pair += 4)
#pragma unroll
            for (int i = pair; i < pair + 2; i++) {
                const float weight = weight_of(scores[i], next);
                tally.weights += weight;
                weighted = fmaf(weight, of_weights[i], weighted);
            }
    }

    __device__ RowStatistics finish() {
        for (int distance = 1; distance < ROW_LANES; distance *= 2) {
            tally.weights += __shfl_xor_sync(~0U, tally.weights, distance);
            weighted += __shfl_xor_sync(~0U, weighted, distance);
        }
        return row_statistics(tally, weighted);
    }
};

__device__ inline void store_mask_gradient(const Fragment &of_scores, const GradientJob &job,
                                           const Place &place, Corner<false> corner) {
#pragma unroll
    for (int i = 0; i < FRAGMENT; i++) {
        const int query = corner.query(i), key = corner.key(i);
        if (unsigned(query) < unsigned(job.query.rows) && unsigned(key) < unsigned(job.key.rows))
            reinterpret_cast<float *>(
                job.of_mask.data)[offset_of(job.of_mask, place.row(query)) + key] =
                normalised(of_scores[i], 1);
    }
}

template <typename Core, int PANELS>
__global__ void __launch_bounds__(TILE_THREADS, PANELS == 1 ? 3 : 1)
    differentiate_queries(const __grid_constant__ GradientJob job) {
    using Element = typename Core::Element;
    wait_for_turn();
    const Place place(job, job.query_tiles, true);
    const int top = place.first_query(place.tile);
    if (top >= job.query.rows) return;
    SharedTiles<PANELS> &shared = shared_tiles<PANELS>();
    const Matrix key = place.matrix(job.key), value = place.matrix(job.value);
    load_pair(shared.own, place.matrix(job.query), place.matrix(job.grad_output), top);
    Range *spans = shared.records[0].spans;
    const Sight sight = look_at_keys(spans, job, place);
    const Range tiles = tiles_holding(sight.hull, place.starts.key);
    const int count = tiles.end - tiles.first;
    const auto first_key = [&](int step) {
        return place.first_key(tiles.first + (step < count ? step : step - count));
    };
    if (count > 0) load_pair(shared.stages[0], key, value, first_key(0));

    const auto score_stage = [&](Fragment &scores, Fragment &of_weights, int step) {
        wait_for_stage<Core>();
        if (step + 1 < 2 * count)
            load_pair(shared.stages[(step + 1) & 1], key, value, first_key(step + 1));
        multiply_pairs<Core>(scores, of_weights, shared.own, shared.stages[step & 1]);
        score<Element>(scores, job, place, Corner<false>{top, first_key(step)}, sight, spans);
    };

    RunningSums running[2];
    for (int step = 0; step < count; step++) {
        Fragment scores, of_weights;
        score_stage(scores, of_weights, step);
        running[0].take(scores, of_weights, 0);
        running[1].take(scores, of_weights, 1);
    }
    const RowStatistics rows[] = {running[0].finish(), running[1].finish()};

    GradientSums<Core, PANELS> sums;
    for (int step = count; step < 2 * count; step++) {
        Fragment scores, gradients;
        score_stage(scores, gradients, step);
#pragma unroll
        for (int i = 0; i < FRAGMENT; i++)
            differentiate_score(&scores[i], &gradients[i], rows[i / 2 % 2]);
        if (job.of_mask.data && blockIdx.y == 0)
            store_mask_gradient(gradients, job, place, {top, first_key(step)});
        PackedFragment factors;
        pack_fragment<Element>(factors, gradients);
        sums.pin();
        Core::begin();
        sums.add(factors, shared.stages[step & 1].first);
        Core::finish();
        sums.pin();
    }
    wait_for_chunks();
    sums.store(place.matrix(job.gradients[OF_QUERY]), top, job.scale, shared.own.first);

    if (blockIdx.y > 0) return;
    QueryRecord &record = place.record(job, place.tile);
    for (int half = 0; half < 2 && threadIdx.x % ROW_LANES == 0; half++) {
        const int row = hopper::row_of_sum(2 * half);
        record.shift[row] = rows[half].shift;
        record.normaliser[row] = rows[half].normaliser;
        record.delta[row] = rows[half].delta;
        record.spans[row] = spans[row];
    }
    if (threadIdx.x == 0) record.sight = sight;
}

// From the first tile of queries that sweeps this tile of keys to the last.
__device__ inline Range tiles_in_sight(const GradientJob &job, const Place &place) {
    Range tiles = {INT_MAX, 0};
    for (int tile = threadIdx.x % WARP_THREADS; place.first_query(tile) < job.query.rows;
         tile += WARP_THREADS)
        if (holds(tiles_holding(place.record(job, tile).sight.hull, place.starts.key), place.tile))
            tiles = {min(tiles.first, tile), tile + 1};
    return {__reduce_min_sync(~0U, tiles.first), __reduce_max_sync(~0U, tiles.end)};
}

template <typename Core, int PANELS>
__global__ void __launch_bounds__(TILE_THREADS, PANELS == 1 ? 3 : 1)
    differentiate_keys(const __grid_constant__ GradientJob job) {
    using Element = typename Core::Element;
    wait_for_turn();
    const Place place(job, job.key_tiles, false);
    const int top = place.first_key(place.tile);
    if (top >= job.key.rows) return;
    SharedTiles<PANELS> &shared = shared_tiles<PANELS>();
    const Matrix query = place.matrix(job.query), grad_output = place.matrix(job.grad_output);
    load_pair(shared.own, place.matrix(job.key), place.matrix(job.value), top);
    const Range tiles = tiles_in_sight(job, place);
    const auto load_stage = [&](int tile) {
        if (tile >= tiles.end) return;
        load_pair(shared.stages[tile & 1], query, grad_output, place.first_query(tile));
        if (threadIdx.x < sizeof(QueryRecord) / sizeof(uint4))
            copy_async(reinterpret_cast<uint4 *>(&shared.records[tile & 1]) + threadIdx.x,
                       reinterpret_cast<uint4 *>(&place.record(job, tile)) + threadIdx.x);
    };
    load_stage(tiles.first);

    GradientSums<Core, PANELS> of_keys, of_values;
    for (int tile = tiles.first; tile < tiles.end; tile++) {
        wait_for_stage<Core>();
        load_stage(tile + 1);
        const TilePair<PANELS> &stage = shared.stages[tile & 1];
        const QueryRecord &record = shared.records[tile & 1];
        Fragment scores, gradients;
        multiply_pairs<Core>(scores, gradients, shared.own, stage);
        score<Element>(scores, job, place, Corner<true>{place.first_query(tile), top}, record.sight,
                       record.spans);
#pragma unroll
        for (int i = 0; i < FRAGMENT; i++) {
            const int q = hopper::column_of_sum(i);
            differentiate_score(&scores[i], &gradients[i],
                                {record.shift[q], record.normaliser[q], record.delta[q]});
        }
        PackedFragment weights, factors;
        pack_fragment<Element>(weights, scores);
        pack_fragment<Element>(factors, gradients);
        of_values.pin(), of_keys.pin();
        Core::begin();
        of_values.add(weights, stage.second);
        of_keys.add(factors, stage.first);
        Core::finish();
        of_values.pin(), of_keys.pin();
    }
    wait_for_chunks();
    of_keys.store(place.matrix(job.gradients[OF_KEY]), top, job.scale, shared.own.first);
    of_values.store(place.matrix(job.gradients[OF_VALUE]), top, 1, shared.own.first);
}

template <typename Core, int PANELS = 1>
GradientKernels gradient_kernels(const Attention &attention) {
    if constexpr (PANELS < Core::MOST_PANELS)
        if (widest_head(&attention) > PANELS * PANEL_COLUMNS)
            return gradient_kernels<Core, 2 * PANELS>(attention);
    return {differentiate_queries<Core, PANELS>, differentiate_keys<Core, PANELS>,
            sizeof(SharedTiles<PANELS>), HELD<PANELS> * PANEL_COLUMNS};
}

template <template <typename> class Core>
tn_status differentiate_with(Launch *launch, const void *problem) {
    const AttentionBackward &backward = *static_cast<const AttentionBackward *>(problem);
    const Attention &attention = backward.forward;
    return launch_gradients(launch, backward,
                            attention.query.dtype == TN_FLOAT16
                                ? gradient_kernels<Core<half>>(attention)
                                : gradient_kernels<Core<nv_bfloat16>>(attention));
}

} // namespace
