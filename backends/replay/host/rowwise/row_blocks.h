#pragma once

#include "dispatch/kernel.h"

Kernel host_row_blocks;
KernelPredicate has_enough_row_blocks;
