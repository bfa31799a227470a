"""A GPU's random numbers, against its kernels written out for one thread at a time."""

import math

import numpy as np
import pytest
import tenon
import torch
from tenon._side import Side
from tenon._torch.execution.gpu_draws import Philox, draw_as_gpu
from tenon._torch.execution.runner import Runner
from tenon._torch.interception.aten import AtenCall

aten = torch.ops.aten
H100 = Runner(Side.parse("sim:h100"))
GRID = 132 * 2048
SEED, OFFSET = 2**63 + 12345, 4 * (2**32 - 1)  # the counter carries into its second word
FLOATS = torch.float64, torch.float32, torch.float16, torch.bfloat16


def draw(op, *args, generator=None, runner=H100, **kwargs):
    return outcome(op, *args, generator=generator, runner=runner, **kwargs).results


def outcome(op, *args, generator=None, runner=H100, **kwargs):
    return draw_as_gpu(AtenCall(op, args, kwargs), generator or Philox(SEED, OFFSET), runner)


def advance(op, *args, **kwargs):
    generator = Philox(SEED, OFFSET)
    draw(op, *args, generator=generator, **kwargs)
    return generator.offset - OFFSET


def curand4(thread, call=0, seed=SEED, offset=OFFSET):
    counter = offset // 4 + call
    x, key = [counter % 2**32, counter >> 32, thread, 0], [seed % 2**32, seed >> 32]
    for _ in range(10):
        (a, b), (c, d) = divmod(0xD2511F53 * x[0], 2**32), divmod(0xCD9E8D57 * x[2], 2**32)
        x = [c ^ x[1] ^ key[0], d, a ^ x[3] ^ key[1], b]
        key = [(key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32]
    return x


def unit(word):
    return float(np.float32(float(np.float32(word)) / 2**32 + 2**-33))


def units(thread, call, dtype):
    x = curand4(thread, call)
    if dtype == torch.float64:
        return [(x[i] ^ x[i + 1] << 21) / 2**53 + 2**-54 for i in (0, 2)]
    return [unit(word) for word in x]


def places(lanes, grid=GRID):
    """Some elements of a grid-stride loop, each with its thread, call and lane."""
    threads = 0, 255, 256, grid - 1
    in_first = [(t + lane * grid, t, 0, lane) for t in threads for lane in range(lanes)]
    return [*in_first, (lanes * grid + 2, 2, 1, 0)]


def lanes_of(dtype):
    return 2 if dtype == torch.float64 else 4


@pytest.mark.parametrize("dtype", FLOATS)
def test_uniform_numbers_past_one_grid(dtype):
    x = torch.empty(lanes_of(dtype) * GRID + 3, dtype=dtype)
    assert advance(aten.uniform_.default, x, -2, 2) == 8
    for index, thread, call, lane in places(lanes_of(dtype)):
        expected = torch.tensor(4 * units(thread, call, dtype)[lane] - 2, dtype=torch.float64)
        assert x[index] == expected.to(dtype)
    assert x.min() >= -2
    assert x.max() < 2


@pytest.mark.parametrize(("gpu", "grid"), [("a100", 108 * 2048), ("ada", 142 * 1536)])
def test_the_grid_is_the_simulated_gpus(gpu, grid):
    x = draw(aten.rand.default, [4 * grid + 3], runner=Runner(Side.parse(f"sim:{gpu}")))
    for index, thread, call, lane in places(4, grid):
        assert x[index].item() == units(thread, call, x.dtype)[lane]


@pytest.mark.parametrize(("dtype", "error"), [(torch.float64, 1e-14), (torch.float32, 4e-6)])
def test_the_transforms_of_uniform_numbers(dtype, error):
    def filled(op, *parameters):
        return draw(op, torch.empty(lanes_of(dtype) * GRID + 3, dtype=dtype), *parameters)

    normal, waits = filled(aten.normal_.default, 1, 0.5), filled(aten.exponential_.default, 3)
    log_normal, coins = filled(aten.log_normal_.default, 1, 0.5), filled(aten.bernoulli_.float, 0.3)
    for index, thread, call, lane in places(lanes_of(dtype)):
        u = units(thread, call, dtype)
        radius, angle = math.sqrt(-2 * math.log(u[lane & 2])), math.tau * u[lane | 1]
        expected = 1 + radius * (math.cos if lane % 2 else math.sin)(angle) / 2
        assert normal[index].item() == pytest.approx(expected, abs=error)
        assert log_normal[index].item() == pytest.approx(math.exp(expected), rel=error)
        assert waits[index].item() == pytest.approx(-math.log(u[lane]) / 3, abs=error)
        assert coins[index] == (u[lane] < 0.3)


def test_integers_take_two_words_from_a_range_of_2_to_the_28():
    narrow = draw(aten.randint.low, -5, 2**28 - 6, [4 * GRID + 3])
    wide = draw(aten.randint.low, -5, 2**28 - 5, [2 * GRID + 3], dtype=torch.int32)
    for index, thread, call, lane in places(4):
        assert narrow[index] == curand4(thread, call)[lane] % (2**28 - 1) - 5
    for index, thread, call, lane in places(2):
        assert wide[index] == curand4(thread, call)[2 * lane + 1] % 2**28 - 5


@pytest.mark.parametrize(
    ("dtype", "bounds", "expected"),
    [
        (torch.bool, (), lambda word, _: word % 2),
        (torch.int32, (), lambda word, _: word % 2**31),
        (torch.int64, (), lambda _, both: both % 2**63),
        (torch.float16, (), lambda word, _: word % 2049),
        (torch.float64, (), lambda _, both: both % (2**53 + 1)),
        (torch.int8, (-3, None), lambda word, _: word % 131 - 3),
        (torch.float32, (1, None), lambda word, _: word % 2**24 + 1),
        (torch.uint16, (0, 60000), lambda word, _: word % 60000),
        (torch.int64, (-(2**63), None), lambda _, both: (both + 2**63) % 2**64 - 2**63),
        (torch.bfloat16, (0, 1000), lambda word, _: word % 996),  # 999 would round to 1000
    ],
)
@pytest.mark.filterwarnings("ignore:.*out of bounds")
def test_the_ranges_of_random(dtype, bounds, expected):
    op = getattr(aten.random_, "from" if bounds else "default")
    numbers = [expected(x[0], x[0] << 32 | x[1]) for x in map(curand4, range(20))]
    found = draw(op, torch.empty(20, dtype=dtype), *bounds)
    assert found.tolist() == torch.tensor(numbers).to(dtype).tolist()


def test_numbers_follow_memory_and_leave_gaps_alone():
    line, memory = draw(aten.randn.default, [24]), torch.zeros(2, 3, 8)
    draw(aten.normal_.default, memory[..., ::2].permute(2, 0, 1))
    assert torch.equal(memory[..., ::2].flatten(), line)
    assert not memory[..., 1::2].any()
    assert torch.equal(draw(aten.randn_like.default, torch.empty(4, 6).T).T.flatten(), line)
    assert torch.equal(draw(aten.randn.out, [24], out=torch.empty(0)), line)
    pairs = draw(aten.randn.default, [12], dtype=torch.complex64)
    torch.testing.assert_close(torch.view_as_real(pairs).flatten() * 2**0.5, line)
    means, spreads = torch.arange(24.0), torch.linspace(1, 2, 24)
    assert torch.equal(draw(aten.normal.Tensor_Tensor, means, spreads), line * spreads + means)
    assert torch.equal(draw(aten.normal.Tensor_float, means, 2.0), line * 2 + means)


@pytest.mark.parametrize(
    ("dtype", "skipped", "extra", "width"),
    [
        (torch.float16, 0, 8, 8),
        (torch.bfloat16, 4, 8, 4),
        (torch.float32, 0, 8, 4),
        (torch.float32, 0, 6, 2),
        (torch.float64, 0, 8, 2),
        (torch.float32, 1, 8, 1),
    ],
)
def test_dropout_takes_the_widest_vectors_that_fit(dtype, skipped, extra, width):
    x = torch.full([skipped + max(width, 4) * GRID + extra], 3.0, dtype=dtype)[skipped:]
    generator = Philox(SEED, OFFSET)
    y, mask = draw(aten.native_dropout.default, x, 0.4, True, generator=generator)
    assert generator.offset - OFFSET == 4 * math.ceil(len(x) / (4 * GRID))
    for index in [*range(40), *range(GRID - 20, GRID + 20), *range(len(x) - 40, len(x))]:
        if width == 1:
            (call, lane), thread = divmod(index // GRID, 4), index % GRID
        else:
            turn, thread = divmod(index // width, GRID)
            call, lane = turn * math.ceil(width / 4) + index % width // 4, index % width % 4
        assert mask[index] == (unit(curand4(thread, call)[lane]) < 0.6)
    kept = torch.tensor(0.6, dtype=torch.promote_types(dtype, torch.float32))
    assert torch.equal(y, (3 * mask * (1 / kept)).to(dtype))


def test_dropout_follows_memory_only_with_vectors():
    def mask_of(x):
        return draw(aten.native_dropout.default, x, 0.5, True)[1]

    assert torch.equal(mask_of(torch.ones(6, 8).T).T, mask_of(torch.ones(6, 8)))
    assert torch.equal(mask_of(torch.ones(7, 9).T), mask_of(torch.ones(9, 7)))
    assert torch.equal(mask_of(torch.ones(128)[::2])[:63], mask_of(torch.ones(63)))
    assert advance(aten.native_dropout.default, torch.ones(8), 1.0, True) == 0
    assert advance(aten.native_dropout.default, torch.ones(8), 0.5, False) == 0


def test_dropouts_gradient_is_scaled_in_float32_and_made_contiguous():
    gradient, mask = torch.randn(50, 40).half().T, torch.rand(40, 50) < 0.5
    with tenon.simulate("h100") as block:
        found = aten.native_dropout_backward(gradient, mask, 1 / 0.9)
    assert torch.equal(found, (gradient.float() * mask * torch.tensor(1 / 0.9)).half())
    assert found.is_contiguous()
    assert not block.uncovered


def test_a_tensor_of_chances_gives_each_thread_four_elements():
    chances = torch.linspace(0, 1, 63).view(7, 9)
    drawn = torch.tensor([unit(word) for t in range(16) for word in curand4(t)][:63])
    assert torch.equal(
        draw(aten.bernoulli.default, chances.T), drawn.view(9, 7).le(chances.T).float()
    )
    both_turned = draw(aten.bernoulli_.Tensor, torch.empty(7, 9, dtype=torch.bool).T, chances.T)
    assert torch.equal(both_turned.T, drawn.view(7, 9) <= chances)
    assert advance(aten.bernoulli.default, chances) == 12


def test_randperm_sorts_by_keys_and_shuffles_equal_ones():
    shuffles = 0
    for seed in range(60):
        keys = [curand4(t, 0, seed, 0) for t in range(4)]
        keys = [(x[0] << 32 | x[1]) % (2**32 - 1) % 2**7 for x in keys]
        expected = sorted(range(4), key=keys.__getitem__)
        for key in set(keys):
            start, size = sorted(keys).index(key), keys.count(key)
            for last, word in zip(range(size - 1, 0, -1), curand4(start, 1, seed, 0), strict=False):
                i, j = start + last, start + word % (last + 1)
                expected[i], expected[j] = expected[j], expected[i]
                shuffles += i != j
        assert draw(aten.randperm.default, 4, generator=Philox(seed)).tolist() == expected
    assert shuffles
    assert advance(aten.randperm.default, 10) == 4 + 12
    assert draw(aten.randperm.default, 40000).sort().values.tolist() == list(range(40000))


def test_multinomial_races_or_searches():
    weights = torch.tensor([[1.0, 0, 4, 2, 1], [0, 3, 3, 2, 0]])
    speeds = weights / draw(aten.exponential_.default, torch.empty(2, 5))
    assert torch.equal(draw(aten.multinomial.default, weights, 1), speeds.argmax(1, keepdim=True))
    assert torch.equal(draw(aten.multinomial.default, weights, 3), speeds.topk(3).indices)
    found = draw(aten.multinomial.default, weights, 130, True)
    for row, bounds in enumerate(weights.cumsum(1) / 8):
        points = torch.tensor([unit(curand4(256 * row + i)[0]) for i in range(130)])
        assert torch.equal(found[row], (bounds < points[:, None]).sum(1))
    assert torch.equal(draw(aten.multinomial.default, weights[0], 130, True), found[0])


def test_a_draw_that_is_not_modelled_leaves_later_ones_unlabelled():
    generator, rates = Philox(1), torch.full([50], 9.0)
    assert outcome(aten.rand.default, [3], generator=generator).fidelity == "verified"
    first, second = (outcome(aten.poisson.default, rates, generator=generator) for _ in range(2))
    assert first.fidelity is None
    assert not torch.equal(first.results, second.results)
    assert outcome(aten.rand.default, [3], generator=generator).fidelity is None


@pytest.mark.parametrize(
    ("op", "args", "words"),
    [
        (aten.uniform_.default, (torch.zeros(3), 2, 1), "from=2 > to=1"),
        (aten.normal_.default, (torch.zeros(3), 0, -1), "std >= 0"),
        (aten.normal_.default, (torch.zeros(3, dtype=torch.int64),), "not implemented"),
        (aten.random_.to, (torch.zeros(3, dtype=torch.uint8), 300), "out of bounds"),
        (aten.bernoulli.default, (torch.tensor([0.5, 1.5]),), "p_in"),
        (aten.multinomial.default, (torch.zeros(3), 1), "invalid multinomial"),
    ],
)
def test_bad_arguments_get_pytorchs_errors_and_draw_nothing(op, args, words):
    generator = Philox(1)
    with pytest.raises(RuntimeError, match=words):
        draw(op, *args, generator=generator)
    assert generator == Philox(1)


def test_pytorchs_own_generator_is_left_alone():
    state = torch.get_rng_state()
    draw(aten.multinomial.default, torch.ones(4), 2)
    draw(aten.randperm.default, 5)
    draw(aten.normal.float_Tensor, 1.0, torch.ones(4))
    assert advance(aten.rand.default, [0, 3]) == 0
    assert torch.equal(torch.get_rng_state(), state)
