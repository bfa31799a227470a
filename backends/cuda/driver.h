#pragma once

#include "runtime/driver.h"

extern const Driver cuda_driver;
