"""Runs the kernels that form clusters on a few SMs, as a small MIG slice would. The argument says
how many. A green context confines this process alone, and needs no privileges."""

import sys

import numpy as np
import tenon
from cuda.bindings import driver


def checked(returned):
    status, *values = returned
    assert status == driver.CUresult.CUDA_SUCCESS, status
    return values[0] if values else None


def confine_to(sms):
    checked(driver.cuInit(0))
    gpu = checked(driver.cuDeviceGet(0))
    kind = driver.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM
    whole = checked(driver.cuDeviceGetDevResource(gpu, kind))
    ignore_clusters = 1 if sms < 8 else 0  # or the driver would round the count up
    groups = checked(driver.cuDevSmResourceSplitByCount(1, whole, ignore_clusters, sms))
    description = checked(driver.cuDevResourceGenerateDesc(groups[:1], 1))
    flags = driver.CUgreenCtxCreate_flags.CU_GREEN_CTX_DEFAULT_STREAM
    green = checked(driver.cuGreenCtxCreate(description, gpu, flags))
    checked(driver.cuCtxSetCurrent(checked(driver.cuCtxFromGreenCtx(green))))


def run(op, x, device, profile):
    kernels = []
    context = tenon.Context(profile=profile, tracer=kernels.append)
    result = op(tenon.tensor(x, device=device), context)
    print(x.shape, device, profile, [kernel.kernel for kernel in kernels])
    return np.from_dlpack(result, device="cpu")


def softmax(x, context):
    return tenon.softmax(x, 1, context=context)


def layer_norm(x, context):
    return tenon.layer_norm(x, x.shape[1:], context=context)


def batch_norm(x, context):
    return tenon.batch_norm(x, training=True, context=context)


confine_to(int(sys.argv[1]))
rows = [(2, length) for length in (8193, 40_000, 65_536, 100_000, 262_144, 300_000)]
images = [(16, 2, 32, 32), (32, 2, 32, 32), (32, 4, 64, 64), (64, 32, 48, 48)]
for op, shapes in ((softmax, rows), (layer_norm, rows), (batch_norm, images)):
    for shape in shapes:
        x = np.random.default_rng(0).standard_normal(shape, np.float32)
        expected = run(op, x, "cpu", "portable")
        assert run(op, x, "cuda", "portable").tobytes() == expected.tobytes()
        scale = np.abs(expected).max()
        np.testing.assert_allclose(run(op, x, "cuda", "native"), expected, atol=2e-6 * scale)
