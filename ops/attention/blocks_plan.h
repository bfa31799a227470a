/* How many queries the composite takes at a time, which is at least 1. */
#pragma once

#include "dispatch/op.h"

int64_t queries_at_once(const Call *call, const Shape *scores);
int64_t queries_at_once_backward(const Call *call, const Shape *scores);
