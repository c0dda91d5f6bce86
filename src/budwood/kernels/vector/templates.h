// The vector kernels, written once in the primitives that lanes.h lists.
#pragma once

#include "activation.h"
#include "attention.h"
#include "inputs.h"
#include "product.h"

#define KERNELS(name)                                                                              \
    { name, TILE, prepare, multiply, attend, activate }
