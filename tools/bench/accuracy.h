/* How far a benchmark's outputs are from the truth. */
#pragma once

#include "tools/bench/workload.h"

/* Fills in the row's reference, error and verdict. `epsilon` is as for check_output. */
void check_outputs(Harness *harness, Row *row, const Benchmark *benchmark, const Outputs *outputs,
                   const tn_cost *cost, double epsilon);
