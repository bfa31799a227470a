// How a matmul's output is cut into tiles, and the order in which the blocks take them.
//
// A tile always sums the whole of K, so neither its size nor its place changes any bit.
#pragma once

#include "backends/cuda/common/grid.cuh"
#include "backends/cuda/hopper/wgmma.cuh"

namespace hopper {

constexpr int CONSUMERS = 2, TILE_ROWS = CONSUMERS * WGMMA_ROWS;

// Two blocks can form a cluster, in which each loads half of one operand for both.
enum class Pairing { NONE, SHARES_A, SHARES_B };

// What the groups of a grouped matmul share out.
enum class Grouping { NONE, ROWS, K };

struct Tiling {
    int width;
    Pairing pairing;

    __host__ __device__ int blocks_down() const {
        return pairing == Pairing::SHARES_B ? 2 : 1;
    }
    __host__ __device__ int blocks_across() const {
        return pairing == Pairing::SHARES_A ? 2 : 1;
    }
    __host__ __device__ int cluster_blocks() const {
        return pairing == Pairing::NONE ? 1 : 2;
    }
};

struct Tile {
    int matrix; // of the batch, or the group
    int row, end_row, column;
    int k, steps; // where its sums start, and how many stages they take
    int stray_k;  // how much of the last stage belongs to the next group

    __device__ int row_of(int sum) const {
        return row + threadIdx.x / WARPGROUP_THREADS * WGMMA_ROWS + row_of_sum(sum);
    }
};

// Up to TILE_ROWS rows of one group. Rows that no group has are given the group -1.
struct GroupRows {
    int group, row, end;
};

// What a kernel that runs ahead of a grouped matmul finds in the groups' ends.
struct GroupSurvey {
    bool has_bad_end;
    int row_tiles;
    GroupRows rows[]; // if the groups share out the rows
};

struct Schedule {
    Tiling tiling;
    int batch, m, n, k, k_per_stage, steps;
    unsigned down, across; // in clusters
    // Clusters run down bands this tall, so that those at work together share operands in L2.
    unsigned band;
    // TMA is slow to fill in zeros, so a tile at an edge moves back to start here. Where it then
    // overlaps another, both store the same bits.
    int last_row, last_column;

    Grouping grouping;
    const int32_t *ends;
    const GroupSurvey *survey;

    // A tile with nothing to sum takes one stage from beyond K, which is all zeros.
    __device__ void limit_k(Tile &tile, int begin, int end) const {
        tile.k = begin < end ? begin : steps * k_per_stage;
        tile.steps = begin < end ? unsigned(end - begin - 1) / k_per_stage + 1 : 1;
        tile.stray_k = begin < end ? tile.steps * k_per_stage - (end - begin) : 0;
    }

    __device__ Tile tile_at(unsigned index, unsigned rows) const {
        const unsigned matrix = index / (rows * across), in_matrix = index % (rows * across);
        const unsigned top = in_matrix / (band * across) * band, in_band = in_matrix - top * across;
        const unsigned height = min(rows - top, band);
        const unsigned y = top + in_band % height, x = in_band / height, rank = blockIdx.x % 2;
        const int row = (tiling.pairing == Pairing::SHARES_B ? 2 * y + rank : y) * TILE_ROWS,
                  column = (tiling.pairing == Pairing::SHARES_A ? 2 * x + rank : x) * tiling.width;
        Tile tile = {int(matrix), min(row, last_row), m, min(column, last_column), 0, steps, 0};
        if (grouping == Grouping::ROWS) {
            const GroupRows own = survey->rows[y];
            tile.matrix = max(own.group, 0), tile.row = own.row, tile.end_row = own.end;
            if (own.group < 0) limit_k(tile, 0, 0);
        } else if (grouping == Grouping::K) {
            limit_k(tile, matrix ? max(ends[matrix - 1], 0) : 0, min(ends[matrix], k));
        }
        return tile;
    }

    // The blocks are persistent: each takes every so-manyth tile.
    template <typename Visit>
    __device__ void for_each_tile(Visit visit) const {
        const unsigned rows = grouping == Grouping::ROWS ? survey->row_tiles : down,
                       blocks = tiling.cluster_blocks();
        for (unsigned index = blockIdx.x / blocks; index < batch * rows * across;
             index += gridDim.x / blocks)
            visit(tile_at(index, rows));
    }
};

} // namespace hopper
