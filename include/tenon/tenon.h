/* Tenon's whole public API. */
#ifndef TENON_TENON_H
#define TENON_TENON_H

#include <tenon/activations.h>
#include <tenon/allocator.h>
#include <tenon/call.h>
#include <tenon/dlpack.h>
#include <tenon/elementwise.h>
#include <tenon/files.h>
#include <tenon/gpu_draw.h>
#include <tenon/graph.h>
#include <tenon/indexing.h>
#include <tenon/interpolate.h>
#include <tenon/loss.h>
#include <tenon/machine.h>
#include <tenon/nn.h>
#include <tenon/ops.h>
#include <tenon/optim.h>
#include <tenon/plan.h>
#include <tenon/recurrent.h>
#include <tenon/sample.h>
#include <tenon/scope.h>
#include <tenon/sort.h>
#include <tenon/transcendental.h>
#include <tenon/transformer.h>

#endif
