#pragma once

#include "dispatch/kernel.h"

Kernel host_row_blocks;
