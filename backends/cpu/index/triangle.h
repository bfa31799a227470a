#pragma once

#include "dispatch/kernel.h"

/* It only moves bytes, so one build serves every dtype and instruction set. */
Kernel cpu_triangle;
