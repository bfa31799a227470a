/* Applies the approximate instruction that its argument names to the floats of standard input.
 * measure_special_unit.py builds and runs it. */
#include <cstdio>
#include <cstdlib>
#include <cstring>

enum Instruction { EX2, RCP, RSQRT, LG2, TANH, SIN, INSTRUCTIONS };
static const char *const names[INSTRUCTIONS] = {"ex2", "rcp", "rsqrt", "lg2", "tanh", "sin"};

constexpr int BLOCK_THREADS = 256, BLOCKS = 4096;

__global__ void apply(Instruction instruction, float *values) {
    float &x = values[blockIdx.x * BLOCK_THREADS + threadIdx.x];
    switch (instruction) {
    case EX2: asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x)); break;
    case RCP: asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x)); break;
    case RSQRT: asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(x)); break;
    case LG2: asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x)); break;
    case TANH: asm("tanh.approx.f32 %0, %0;" : "+f"(x)); break;
    case SIN: asm("sin.approx.f32 %0, %0;" : "+f"(x)); break;
    case INSTRUCTIONS: break;
    }
}

static void check(cudaError_t error) {
    if (error == cudaSuccess) return;
    fprintf(stderr, "%s\n", cudaGetErrorString(error));
    exit(EXIT_FAILURE);
}

int main(int count, char **arguments) {
    int instruction = 0;
    while (instruction < INSTRUCTIONS && (count != 2 || strcmp(arguments[1], names[instruction])))
        instruction++;
    if (instruction == INSTRUCTIONS) {
        fputs("Name one of ex2, rcp, rsqrt, lg2, tanh and sin.\n", stderr);
        return EXIT_FAILURE;
    }
    float *values;
    check(cudaMallocHost(&values, sizeof(float) * BLOCKS * BLOCK_THREADS));
    while (const size_t length = fread(values, sizeof(float), BLOCKS * BLOCK_THREADS, stdin)) {
        apply<<<BLOCKS, BLOCK_THREADS>>>(Instruction(instruction), values);
        check(cudaGetLastError());
        check(cudaDeviceSynchronize());
        if (fwrite(values, sizeof(float), length, stdout) != length) return EXIT_FAILURE;
    }
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
