#include "backends/cpu/simd/processor.h"
#include "dispatch/kernel.h"

#define DECLARE(isa) extern const Backend cpu_executor_##isa;
FOR_EACH_HOST_ISA(DECLARE)

#define ADDRESS(isa) &cpu_executor_##isa,
const Backend *const cpu_executors[] = {FOR_EACH_HOST_ISA(ADDRESS)};
