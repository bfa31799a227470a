/* python/tenon/_torch/calibration/cublas.py says which kernel has which of these orders. Each
 * function returns whether to go on. */
#include "tools/explain/gemm_orders.h"

#include "tools/explain/side.h"

enum {
    FEW_SLICES = 8,
    MANY_SLICES = 64,
    MOST_SLICES = 528, /* four thread blocks for each of an H100's multiprocessors */
    MOST_THIN_ROWS = 16,
    LONGEST = 128,
};

/* Sets of lengths, which are powers of two. */
typedef struct Cuts {
    int multiples, short_tiles, dealt_runs;
} Cuts;

static const Cuts all_cuts = {0xff, 0xf0, 0x7f};

/* What multiplies: a chain of FMAs, or a tensor core of some generation. */
static const struct MathUnit {
    int element_size, block;
    const char *words;
    int most_slices; /* with all cuts */
    Cuts usual;      /* on an H100 */
} units[] = {
    {2, 16, "tensor_core=16", MANY_SLICES, {8 | 64, 32 | 64 | 128, 0}},
    {2, 0, "", MANY_SLICES, {0}},
    {4, 0, "", MANY_SLICES, {4 | 32, 0, 8}},
    {8, 0, "", MANY_SLICES, {2 | 16, 0, 16 | 32}},
    {4, 8, "tf32=nearest tensor_core=8", MANY_SLICES, {4 | 32, 16 | 32, 16 | 32 | 64}},
    {2, 8, "tensor_core=8", MANY_SLICES, {8 | 64, 32, 0}},
    {4, 4, "tf32=nearest tensor_core=4", MANY_SLICES, {0}},
    {4, 8, "tf32=truncated tensor_core=8", FEW_SLICES, {0}},
    {2, 8, "tensor_core=8 tensor_core_bits=24", FEW_SLICES, {0}},
    {4, 4, "tf32=nearest tensor_core=4 tensor_core_bits=24", FEW_SLICES, {0}},
    {2, 4, "tensor_core=4 tensor_core_bits=23", FEW_SLICES, {0}},
};

static int64_t ceil_div(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

static int64_t slice_length(int64_t k, int slices, int multiple) {
    return ceil_div(ceil_div(k, slices), multiple) * multiple;
}

static bool visit_words(const GemmOrders *orders, const Label *sums, const char *epilogue) {
    Label order = *sums;
    label_append(&order, " %s", epilogue);
    return orders->visit(orders->user, order.chars);
}

static bool visit_epilogues(const GemmOrders *orders, const Label *sums) {
    const bool rounds = orders->element_size == 2 && orders->has_addend;
    return visit_words(orders, sums, "") &&
           (!rounds || visit_words(orders, sums, "bias=after_rounding")) &&
           (!orders->has_alpha || visit_words(orders, sums, "alpha=apart"));
}

static bool visit_partial_sums(const GemmOrders *orders, const Label *sums, bool is_split) {
    Label rounded = *sums, running = *sums;
    label_append(&rounded, " partial_sums=rounded");
    label_append(&running, " partial_sums=running");
    const bool is_narrow = orders->element_size == 2;
    return visit_epilogues(orders, sums) &&
           (!is_split || !is_narrow || visit_epilogues(orders, &rounded)) &&
           (!is_split || !(is_narrow || orders->has_addend) || visit_epilogues(orders, &running));
}

/* As nvjet and CUTLASS cut K. Each length is tried once, with the number of slices that it makes.
 */
static bool visit_slices(const GemmOrders *orders, const struct MathUnit *unit, Cuts cuts,
                         int slices) {
    int64_t last_length = 0;
    for (int multiple = 1; multiple <= (slices > 1 ? LONGEST : 1); multiple *= 2) {
        const int64_t length = slice_length(orders->k, slices, multiple);
        if ((slices > 1 && !(cuts.multiples & multiple)) || length == last_length ||
            ceil_div(orders->k, length) != slices)
            continue;
        last_length = length;
        const bool has_short_blocks = unit->block && (length | orders->k) % unit->block != 0;
        for (int tile = 0; tile <= (has_short_blocks ? LONGEST : 0); tile = tile ? 2 * tile : 1) {
            if (tile && !(cuts.short_tiles & tile)) continue;
            Label sums = {""};
            label_append(&sums, "%s slices=%d slice_multiple=%d short_tile=%d", unit->words, slices,
                         multiple, tile);
            if (!visit_partial_sums(orders, &sums, slices > 1)) return false;
        }
    }
    return true;
}

static bool visit_merges(const GemmOrders *orders, const Label *sums, const char *one,
                         const char *other) {
    Label first = *sums, second = *sums;
    label_append(&first, " slice_merge=%s", one);
    label_append(&second, " slice_merge=%s", other);
    return visit_epilogues(orders, &first) && visit_epilogues(orders, &second);
}

/* As xmma cuts K: in turns, or by stream-K. */
static bool visit_xmma_slices(const GemmOrders *orders, const struct MathUnit *unit, Cuts cuts,
                              int slices) {
    enum { STREAM_K_TILE = 32 };
    const bool is_wide = orders->element_size > 2;
    for (int run = 1; run <= LONGEST; run *= 2) {
        if (!(cuts.dealt_runs & run) || run < unit->block || (int64_t)run * slices / 2 >= orders->k)
            continue;
        Label sums = {""};
        label_append(&sums, "%s slices=%d dealt=%d", unit->words, slices, run);
        if (!(is_wide ? visit_merges(orders, &sums, "in_turn", "folded")
                      : visit_partial_sums(orders, &sums, true)))
            return false;
    }
    if (!is_wide || !unit->block || !cuts.dealt_runs || slices > MANY_SLICES) return true;
    Label sums = {""};
    label_append(&sums, "%s slices=%d slice_multiple=%d slice_lengths=balanced", unit->words,
                 slices, STREAM_K_TILE);
    return visit_merges(orders, &sums, "last_pairs", "reversed");
}

/* sgemm_largek rounds a slice's length down before it rounds it up, and so may get one more. */
static bool visit_largek(const GemmOrders *orders, int slices) {
    const int64_t length = ceil_div(orders->k / slices, 8) * 8;
    if (orders->element_size != 4 || length == 0 || length > 1 << 20) return true;
    Label sums = {""};
    label_append(&sums, "slices=%d slice_multiple=%d partial_sums=running fma=sums", slices + 1,
                 (int)length);
    return visit_words(orders, &sums, "") && visit_words(orders, &sums, "bias=after_rounding");
}

/* gemv2 and gemmSN. */
static bool visit_staged(const GemmOrders *orders) {
    static const char *const ways[] = {"lanes=16 lane_run=1 chain=16",
                                       "lanes=16 lane_run=1 chain=32",
                                       "chain=256",
                                       "chain=512",
                                       "lanes=2 chain=256",
                                       "lanes=4 chain=128"};
    for (int i = 0; i < COUNT_OF(ways); i++) {
        Label sums = {""};
        label_append(&sums, "%s", ways[i]);
        if (!visit_words(orders, &sums, "alpha=left") ||
            (orders->has_alpha && !visit_words(orders, &sums, "alpha=right")))
            return false;
    }
    return true;
}

static bool visit_lanes(const GemmOrders *orders, int slices, int lanes, int64_t run) {
    Label sums = {""};
    label_append(&sums, "slices=%d lanes=%d lane_run=%d lane_merge=halves", slices, lanes,
                 (int)run);
    return visit_epilogues(orders, &sums);
}

/* gemvx, gemvNSP, and gemv2 with split-K. */
static bool visit_gemv(const GemmOrders *orders, int slices) {
    const int64_t length = slice_length(orders->k, slices, 1),
                  longest_run = orders->element_size == 8 ? 32 : 64;
    if (ceil_div(orders->k, length) != slices) return true;
    for (int lanes = 2; lanes <= 64; lanes *= 2) {
        const int64_t share = ceil_div(length, lanes);
        if (!visit_lanes(orders, slices, lanes, 1) ||
            !visit_lanes(orders, slices, lanes, share < longest_run ? share : longest_run))
            return false;
    }
    for (int lanes = 2; lanes <= 32 && slices == 1; lanes += 2)
        if (!visit_lanes(orders, 1, lanes, 4)) return false;
    Label sums = {""};
    label_append(&sums, "slices=%d lanes=16 lane_run=1 chain=32", slices);
    return visit_epilogues(orders, &sums);
}

/* dot_kernel, whose threads load one element at a time or two. */
static bool visit_dot(const GemmOrders *orders, int slices) {
    enum { LANES = 128 };
    for (int width = 1; width <= 2 && (int64_t)(slices - 1) * LANES * width < orders->k; width++) {
        Label sums = {""};
        label_append(
            &sums, "slices=%d dealt=%d slice_merge=fours lanes=%d lane_run=%d lane_merge=halves%s",
            slices, LANES * width, LANES, width, width > 1 ? " chain=1 chains=2" : "");
        if (!visit_words(orders, &sums, "")) return false;
    }
    return true;
}

static bool visit_units(const GemmOrders *orders, int slices, bool takes_all_cuts) {
    for (const struct MathUnit *unit = units; unit < units + COUNT_OF(units); unit++) {
        if (unit->element_size != orders->element_size ||
            (takes_all_cuts && slices > unit->most_slices))
            continue;
        const Cuts cuts = takes_all_cuts ? all_cuts : unit->usual;
        if (!visit_slices(orders, unit, cuts, slices) ||
            (slices > 1 && !visit_xmma_slices(orders, unit, cuts, slices)))
            return false;
    }
    return true;
}

static bool visit_usual(const GemmOrders *orders, int slices) {
    if (!visit_units(orders, slices, false)) return false;
    if (slices <= MANY_SLICES && !visit_largek(orders, slices)) return false;
    if (slices == 1 && orders->thinnest <= MOST_THIN_ROWS && !visit_staged(orders)) return false;
    return orders->thinnest > 1 || (visit_gemv(orders, slices) && visit_dot(orders, slices));
}

void visit_gemm_orders(const GemmOrders *orders) {
    if (orders->k == 1 && !orders->visit(orders->user, "alpha=right bias=first")) return;
    for (int slices = 1; slices <= MOST_SLICES && slices <= orders->k; slices++)
        if (!visit_usual(orders, slices)) return;
    for (int slices = 1; slices <= MANY_SLICES && slices <= orders->k; slices++)
        if (!visit_units(orders, slices, true)) return;
}
