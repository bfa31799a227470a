"""Runs random ATen calls on a GPU and in the simulator, and counts equal draws by label.

Equal draws have the same bits and strides, and leave the generator at the same offset. Fails if a
draw differs whose label is better than approximate.
"""

import argparse
import itertools
import json
import math
import random
import sys
import warnings
import zlib
from collections import Counter
from pathlib import Path

import torch
from tenon._side import Side, simulated_device
from tenon._torch.execution.gpu_draws import Philox, draw_as_gpu
from tenon._torch.execution.memory import faithful_copy
from tenon._torch.execution.philox import Distribution
from tenon._torch.execution.runner import Runner, as_list
from tenon._torch.interception.aten import AtenCall

aten = torch.ops.aten
FLOATS = torch.float32, torch.float64, torch.float16, torch.bfloat16
DTYPES = *FLOATS, torch.int64, torch.int32, torch.int16, torch.uint8, torch.bool


def count(most):
    return round(most ** random.random())


def tensor(dtypes=FLOATS, shape=None):
    """Of numbers in (0, 1), at times with gaps, permuted dims or an odd alignment."""
    if shape is None:
        shape = [count(12) for _ in range(random.randrange(3))]
        shape.append(count(5e6 / math.prod(shape)) * random.choice((1, 1, 2, 4, 8)))
    step, skipped = random.choice((1, 1, 1, 2)), random.choice((0, 0, 0, 1, 2, 4))
    line = torch.empty(skipped + step * math.prod(shape)).uniform_(0.01, 0.99)
    order = random.sample(range(len(shape)), len(shape))
    stored = line.to(random.choice(dtypes))[skipped::step].view([shape[dim] for dim in order])
    return stored.permute([order.index(dim) for dim in range(len(shape))])


def pair(dtypes):
    first = tensor(dtypes)
    return first, tensor(shape=[random.choice((size, size, 1)) for size in first.shape])


def integers():
    target = tensor(DTYPES)
    most = 2 if target.dtype == torch.bool else 2 ** (8 * target.itemsize - 2)
    low = -count(most) if target.dtype.is_signed else 0
    return target, low, random.choice((None, count(most), count(most)))


def weights():
    length = count(50000) + 3
    return tensor(shape=[count(30), length][random.randrange(2) :])


def dropout_gradient():
    gradient = tensor()
    return gradient, tensor(shape=gradient.shape) < 0.8, 1 / random.uniform(0.1, 1)


ARGUMENTS = {
    aten.uniform_.default: lambda: (tensor(), random.uniform(-3, 0), random.uniform(0.1, 9)),
    aten.rand_like.default: lambda: (tensor((*FLOATS, torch.complex64)),),
    aten.normal_.default: lambda: (tensor(), random.uniform(-3, 3), random.uniform(0, 9)),
    aten.randn_like.default: lambda: (tensor((*FLOATS, torch.complex128)),),
    aten.normal.Tensor_Tensor: lambda: pair(FLOATS),
    aten.log_normal_.default: lambda: (tensor(), random.uniform(-3, 3), random.uniform(0.1, 30)),
    aten.exponential_.default: lambda: (tensor(), random.uniform(0.1, 9)),
    aten.bernoulli_.float: lambda: (tensor(DTYPES), random.uniform(0, 1)),
    aten.bernoulli_.Tensor: lambda: pair(DTYPES),
    aten.bernoulli.default: lambda: (tensor(),),
    aten.random_.default: lambda: (tensor(DTYPES),),
    getattr(aten.random_, "from"): integers,
    aten.native_dropout.default: lambda: (tensor(), random.uniform(0, 1), True),
    aten.native_dropout_backward.default: dropout_gradient,
    aten.randperm.default: lambda: (count(3e5),),
    aten.multinomial.default: lambda: (weights(), *random.choice(((1,), (4,), (count(900), True)))),
}


def gpus_generator(state):
    torch.cuda.init()
    real = torch.cuda.default_generators[torch.cuda.current_device()]
    return real.manual_seed(state.seed).set_offset(state.offset)


def on_gpu(call, generator):
    """The results on the CPU, and the offset."""
    real = gpus_generator(generator)
    call = call.map(lambda x: faithful_copy(x, "cuda"))
    results = (call if call.tensors else call.having(device="cuda")).run()
    return [faithful_copy(x, "cpu") for x in as_list(results)], real.get_offset()


def is_same(a, b):
    dims = [dim for dim, size in enumerate(a.shape) if size > 1]
    is_alike = (a.dtype, a.shape) == (b.dtype, b.shape)
    return is_alike and all(a.stride(d) == b.stride(d) for d in dims) and torch.equal(a, b)


def check(call, runner, tallies):
    generator = Philox(random.getrandbits(64), 4 * count(2**40))
    expected, offset = on_gpu(call, generator)
    results, label = draw_as_gpu(call, generator, runner) if call.is_draw else runner.run(call)
    compare = is_same if call.is_draw else torch.equal  # a block's route lays out a gradient
    same = generator.offset == offset and all(map(compare, as_list(results), expected))
    tallies[str(call.function), str(label), same] += 1
    if not same and label != "approximate":
        words = [
            (x.dtype, tuple(x.shape), x.stride(), x.storage_offset()) if torch.is_tensor(x) else x
            for x in call.args
        ]
        print(f"{call.function} differs: {words}")


def recordings():
    """Lines for tests/recorded/h100-draws.jsonl."""
    draws = [
        (Distribution.UNIFORM, "uniform_", {"a": -1.5, "b": 2.0}),
        (Distribution.NORMAL, "normal_", {"a": 0.25, "b": 3.0}),
        (Distribution.LOG_NORMAL, "log_normal_", {"a": 0.5, "b": 1.5}),
        (Distribution.EXPONENTIAL, "exponential_", {"a": 0.75}),
        (Distribution.BERNOULLI, "bernoulli_", {"a": 0.3}),
        (Distribution.RANDOM, "random_", {}),
    ]
    for (distribution, method, parameters), dtype in itertools.product(draws, FLOATS):
        # The longer draw takes a second call of Philox in some of an H100's threads.
        length = 1_100_001 if (method, dtype) == ("normal_", torch.float32) else 3001
        start = Philox(random.getrandbits(63), 4 * count(2**40))
        real = gpus_generator(start)
        target = torch.empty(length, dtype=dtype, device="cuda")
        getattr(target, method)(*parameters.values())
        yield {
            "distribution": distribution.value,
            **parameters,
            "dtype": str(dtype).removeprefix("torch."),
            "count": length,
            "seed": start.seed,
            "offset": start.offset,
            "next_offset": real.get_offset(),
            "crc": zlib.crc32(target.double().cpu().numpy()),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", default="h100", help="this GPU's simulator, or its machine file")
    parser.add_argument("--count", type=int, default=40, help="of each op's calls")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--large", action="store_true", help="also fill a tensor of 4 GiB")
    parser.add_argument("--record", type=Path, help="also write some of the GPU's draws there")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    random.seed(options.seed)
    torch.manual_seed(options.seed)
    if options.record:
        options.record.write_text("".join(json.dumps(line) + "\n" for line in recordings()))

    runner, tallies = Runner(Side.parse(simulated_device(options.gpu))), Counter()
    for op, arguments in ARGUMENTS.items():
        for _ in range(options.count):
            check(AtenCall(op, arguments(), {}), runner, tallies)
    if options.large:  # PyTorch draws it in pieces
        check(AtenCall(aten.rand.default, ([2**30 + 5],), {}), runner, tallies)
    for op, label in sorted({key[:2] for key in tallies}):
        same, other = tallies[op, label, True], tallies[op, label, False]
        print(f"{op} {label}: {same} of {same + other} are the GPU's")
    return any(label != "approximate" and not same for _, label, same in +tallies)


if __name__ == "__main__":
    sys.exit(main())
