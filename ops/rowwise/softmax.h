#pragma once

#include "dispatch/op.h"

/* Softmax along the last dim, in place on a dense tensor. A row that is all -inf gives zeros. */
tn_status launch_masked_softmax(const Call *call, const View *scores);
