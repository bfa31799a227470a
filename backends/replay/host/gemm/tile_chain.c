/* One chain of a tile's sums. Its terms are gathered into panels for the micro-kernel. */
#include "backends/cpu/gemm/operands.h"
#include "backends/replay/host/gemm/tile.h"
#include "runtime/interrupt.h"

static void narrow_to_tf32(Tf32 rounding, Value *values, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        const float x = (float)values[i];
        const float away = x == x ? float_of_bits(bits_of_float(x) + 0x1000) : round_to_tf32(x);
        values[i] = (Value)(rounding == TF32_NEAREST
                                ? round_to_tf32(x)
                                : truncate_to_tf32(rounding == TF32_TIES_AWAY ? away : x));
    }
}

void stage_operand(const Tile *tile, const TileOperand *operand) {
    const int64_t k = tile->job->stage_length;
    /* Lines that lie along K are read a few at a time, so that the prefetcher can follow them. */
    const int64_t step = operand->source->reads_along ? operand->width : operand->lines;
    for (int64_t line = 0; line < operand->lines; line += step)
        for (int64_t start = 0; start < k; start += K_BLOCK)
            pack_panels(
                (Panels){operand->stage + line * k + start * operand->width, operand->width, k},
                operand->source, (OperandPart){tile->batch, operand->first_line + line, start},
                min_i64(step, operand->lines - line), min_i64(K_BLOCK, k - start));
}

static void gather_run(const Tile *tile, const TileOperand *operand, Panels to, TermRun run) {
    if (run.k != ZERO_TERMS && !operand->stage) {
        pack_panels(to, operand->source, (OperandPart){tile->batch, operand->first_line, run.k},
                    operand->lines, run.count);
        return;
    }
    const size_t bytes = (size_t)(run.count * to.width) * sizeof(Value);
    for (int64_t line = 0; line < operand->lines; line += to.width) {
        Value *at = to.values + line * to.length;
        if (run.k == ZERO_TERMS)
            memset(at, 0, bytes);
        else
            memcpy(at, operand->stage + line * tile->job->stage_length + run.k * to.width, bytes);
    }
}

static void gather_terms(const Tile *tile, const TileOperand *operand, const TermRun *runs,
                         int64_t count) {
    for (int64_t done = 0; done < count; done += runs++->count)
        gather_run(tile, operand,
                   (Panels){operand->packed + done * operand->width, operand->width, count}, *runs);
    const int64_t size = round_up(operand->lines, operand->width) * count;
    scale_values(operand->packed, size, operand->scale);
    if (tile->plan->tf32 != TF32_OFF && tile->job->gemm->kernel.a_dtype == TN_FLOAT32)
        narrow_to_tf32(tile->plan->tf32, operand->packed, size);
}

/* Multiplies a's packed terms without packing b's, where that is possible and quicker. */
static bool stream_run(const Tile *tile, Value *sums, TermRun run, bool first) {
    const Gemm *gemm = tile->job->gemm->in_place;
    MicroKernel kernel = tile->job->gemm->kernel;
    if (!gemm || !kernel.multiply_streamed || tile->a.lines > MR || tile->b.lines % NR)
        return false;
    const OperandLines columns = columns_of_b(gemm, tile->batch);
    if (columns.k_stride != 2 || run.k == ZERO_TERMS || run.count % STRETCH) return false;
    kernel.padding_rows = MR - tile->a.lines;
    for (int64_t column = 0; column < tile->b.lines; column += NR)
        kernel.multiply_streamed(&kernel, micro_tile_at(tile, sums, 0, column), tile->a.packed,
                                 line_at(columns, tile->b.first_line + column, run.k),
                                 columns.line_stride, run.count, first);
    return true;
}

void sum_chain(Tile *tile, const Terms *terms, Value *sums) {
    const int64_t length = round_up(terms->count, max_i64(tile->plan->tensor_core.block, 1));
    MicroKernel kernel = tile->job->gemm->kernel;
    for (int64_t start = 0; start < length && !poll_interrupt(); start += K_BLOCK) {
        const int64_t count = min_i64(K_BLOCK, length - start);
        TermRun runs[K_BLOCK];
        list_term_runs(runs, terms, start, count);
        gather_terms(tile, &tile->a, runs, count);
        const bool first = start == 0 && !tile->is_started;
        if (runs->count == count && stream_run(tile, sums, *runs, first)) continue;
        gather_terms(tile, &tile->b, runs, count);
        for (int64_t column = 0; column < tile->b.lines; column += NR) {
            for (int64_t row = 0; row < tile->a.lines; row += MR) {
                kernel.padding_rows = max_i64(row + MR - tile->a.lines, 0);
                kernel.multiply(&kernel, micro_tile_at(tile, sums, row, column),
                                tile->a.packed + row * count, tile->b.packed + column * count,
                                count, first);
            }
        }
    }
    tile->is_started = false;
}
