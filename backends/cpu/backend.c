#include "backends/cpu/simd/processor.h"
#include "dispatch/kernel.h"

#define DECLARE(isa) extern const Backend cpu_backend_##isa;
FOR_EACH_HOST_ISA(DECLARE)

#define ADDRESS(isa) &cpu_backend_##isa,
const Backend *const cpu_backends[] = {FOR_EACH_HOST_ISA(ADDRESS)};
