// Wgmma<WIDTH>. wgmma_widths.cuh includes this once for each width.

// clang-format off
#ifndef WGMMA_TEXT
#define WGMMA_APPLY(macro, ...) macro(__VA_ARGS__)
#define WGMMA_QUOTE(width) #width
#define WGMMA_SUMS(width) SUMS_##width
#define WGMMA_TEXT(width, kind, a, b, accumulates, transposes) \
    "{ .reg .pred p; setp.ne.b32 p, " accumulates ", 0; wgmma.mma_async.sync.aligned.m64n" \
    WGMMA_QUOTE(width) kind " {" WGMMA_SUMS(width) "}, " a ", " b ", p, 1, 1" transposes "; }"

// The forms of the instruction. Each names the operands that follow the sums.
#define SHARED_16(kind, b, p, b_major, a, a_major, ...) \
    WGMMA_TEXT(WIDTH, kind, a, b, p, ", " a_major ", " b_major)
#define SHARED_K_MAJOR(kind, b, p, b_major, a, ...) WGMMA_TEXT(WIDTH, kind, a, b, p, "")
#define REGISTERS_16(kind, b, p, b_major, a0, a1, a2, a3) \
    WGMMA_TEXT(WIDTH, kind, "{" a0 "," a1 "," a2 "," a3 "}", b, p, ", " b_major)
#define REGISTERS_K_MAJOR(kind, b, p, b_major, a0, a1, a2, a3) \
    WGMMA_TEXT(WIDTH, kind, "{" a0 "," a1 "," a2 "," a3 "}", b, p, "")

#define WGMMA_ISSUE(form, kind, ...) \
    asm volatile(WGMMA_APPLY(form, kind, INPUTS) : BOUND_SUMS \
                 : "l"(b.bits), "r"(int(accumulates)), "n"(int(B_MAJOR)), __VA_ARGS__)
#define FROM_SHARED(form, kind) WGMMA_ISSUE(form, kind, "l"(a.bits), "n"(int(A_MAJOR)))
#define FROM_REGISTERS(form, kind) \
    WGMMA_ISSUE(form, kind, "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))
#endif
// clang-format on

template <>
struct Wgmma<WIDTH> {
    template <typename A, typename B, Major A_MAJOR, Major B_MAJOR>
    __device__ static void from_shared(float (&sums)[WIDTH / 2], Descriptor a, Descriptor b,
                                       bool accumulates) {
        if constexpr (std::is_same_v<A, nv_bfloat16>)
            FROM_SHARED(SHARED_16, "k16.f32.bf16.bf16");
        else if constexpr (std::is_same_v<A, half>)
            FROM_SHARED(SHARED_16, "k16.f32.f16.f16");
        else if constexpr (std::is_same_v<A, float>)
            FROM_SHARED(SHARED_K_MAJOR, "k8.f32.tf32.tf32");
        else if constexpr (std::is_same_v<A, E4m3> && std::is_same_v<B, E4m3>)
            FROM_SHARED(SHARED_K_MAJOR, "k32.f32.e4m3.e4m3");
        else if constexpr (std::is_same_v<A, E4m3>)
            FROM_SHARED(SHARED_K_MAJOR, "k32.f32.e4m3.e5m2");
        else if constexpr (std::is_same_v<B, E4m3>)
            FROM_SHARED(SHARED_K_MAJOR, "k32.f32.e5m2.e4m3");
        else
            FROM_SHARED(SHARED_K_MAJOR, "k32.f32.e5m2.e5m2");
    }

    template <typename Element, Major B_MAJOR>
    __device__ static void from_registers(float (&sums)[WIDTH / 2], const uint32_t *a, Descriptor b,
                                          bool accumulates) {
        if constexpr (std::is_same_v<Element, nv_bfloat16>)
            FROM_REGISTERS(REGISTERS_16, "k16.f32.bf16.bf16");
        else if constexpr (std::is_same_v<Element, half>)
            FROM_REGISTERS(REGISTERS_16, "k16.f32.f16.f16");
        else
            FROM_REGISTERS(REGISTERS_K_MAJOR, "k8.f32.tf32.tf32");
    }
};

#undef WIDTH
#undef BOUND_SUMS
#undef INPUTS
