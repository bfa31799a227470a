// The widths that wgmma is defined for. Inline PTX must spell out every register, so each width
// lists its sums, numbers the operands that follow them, and includes the one definition.
#pragma once

// clang-format off
#define BIND_4(i) "+f"(sums[i]), "+f"(sums[(i) + 1]), "+f"(sums[(i) + 2]), "+f"(sums[(i) + 3])
#define BIND_16(i) BIND_4(i), BIND_4((i) + 4), BIND_4((i) + 8), BIND_4((i) + 12)
#define BIND_32(i) BIND_16(i), BIND_16((i) + 16)

#define SUMS_8 "%0,%1,%2,%3"
#define WIDTH 8
#define BOUND_SUMS BIND_4(0)
#define INPUTS "%4", "%5", "%6", "%7", "%8", "%9", "%10"
#include "backends/cuda/hopper/wgmma_definition.cuh"

#define SUMS_16 SUMS_8 ",%4,%5,%6,%7"
#define WIDTH 16
#define BOUND_SUMS BIND_4(0), BIND_4(4)
#define INPUTS "%8", "%9", "%10", "%11", "%12", "%13", "%14"
#include "backends/cuda/hopper/wgmma_definition.cuh"

#define SUMS_32 SUMS_16 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define WIDTH 32
#define BOUND_SUMS BIND_16(0)
#define INPUTS "%16", "%17", "%18", "%19", "%20", "%21", "%22"
#include "backends/cuda/hopper/wgmma_definition.cuh"

#define SUMS_64 SUMS_32 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define WIDTH 64
#define BOUND_SUMS BIND_32(0)
#define INPUTS "%32", "%33", "%34", "%35", "%36", "%37", "%38"
#include "backends/cuda/hopper/wgmma_definition.cuh"

#define SUMS_96 SUMS_64 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47"
#define WIDTH 96
#define BOUND_SUMS BIND_32(0), BIND_16(32)
#define INPUTS "%48", "%49", "%50", "%51", "%52", "%53", "%54"
#include "backends/cuda/hopper/wgmma_definition.cuh"

#define SUMS_128 SUMS_96 ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define WIDTH 128
#define BOUND_SUMS BIND_32(0), BIND_32(32)
#define INPUTS "%64", "%65", "%66", "%67", "%68", "%69", "%70"
#include "backends/cuda/hopper/wgmma_definition.cuh"

#define SUMS_192 SUMS_128 \
    ",%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79" \
    ",%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95"
#define WIDTH 192
#define BOUND_SUMS BIND_32(0), BIND_32(32), BIND_32(64)
#define INPUTS "%96", "%97", "%98", "%99", "%100", "%101", "%102"
#include "backends/cuda/hopper/wgmma_definition.cuh"

#define SUMS_256 SUMS_192 \
    ",%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111" \
    ",%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127"
#define WIDTH 256
#define BOUND_SUMS BIND_32(0), BIND_32(32), BIND_32(64), BIND_32(96)
#define INPUTS "%128", "%129", "%130", "%131", "%132", "%133", "%134"
#include "backends/cuda/hopper/wgmma_definition.cuh"
// clang-format on
