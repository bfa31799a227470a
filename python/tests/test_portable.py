import pytest
import tenon
import torch
from torch import nn
from torch.nn import functional as f

PORTABLE = tenon.Context(profile="portable")
DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


def bits(x):
    return x.detach().cpu().contiguous().view(torch.uint8).tolist()


@pytest.mark.parametrize("device", DEVICES)
def test_calls_get_the_profiles_bits(device):
    x = torch.randn(16, 3000)
    expected = tenon.sum(x, 1, context=PORTABLE)
    assert not torch.equal(expected, x.sum(1))
    with tenon.portable():
        assert bits(x.to(device).sum(1)) == bits(expected)
        assert bits(torch.tensor([-0.0, float("nan")]).to(device).neg()) == bits(
            torch.tensor([0.0, float("nan")])
        )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_sample_does_not_depend_on_its_batch_or_device(convnet, device, dtype):
    block = nn.TransformerEncoderLayer(48, 4, 300, activation="gelu", batch_first=True)
    for model, x in (convnet, torch.randn(16, 3, 8, 8)), (block, torch.randn(16, 7, 48)):
        model, x = model.eval().to(dtype), x.to(dtype)
        with torch.no_grad(), tenon.portable() as run:
            alone = model(x[5:6])
            together = model.to(device)(x.to(device))
        assert bits(together[5:6]) == bits(alone)
        assert not run.uncovered


def test_a_layout_changes_nothing():
    x = torch.randn(9, 5, 300).half()
    weight, bias = torch.randn(20, 300).half(), torch.randn(20).half()
    with tenon.portable():
        moved = x.transpose(0, 1).contiguous().transpose(0, 1)
        assert bits(f.linear(moved, weight, bias)) == bits(f.linear(x, weight, bias))


def test_attention_and_its_gradient_are_covered():
    query = torch.randn(2, 3, 5, 8, requires_grad=True)
    f.scaled_dot_product_attention(query, query, query, is_causal=True).square().sum().backward()
    expected, query.grad = query.grad, None
    with tenon.portable() as run:
        y = f.scaled_dot_product_attention(query, query, query, is_causal=True)
        y.square().sum().backward()
    assert not run.uncovered
    torch.testing.assert_close(query.grad, expected)


def test_an_op_that_tenon_lacks_is_named():
    with pytest.warns(UserWarning, match="lacks.*digamma"), tenon.portable(strict=False) as run:
        torch.rand(3).digamma()
    assert run.uncovered == {"digamma": 1}


def test_explain_offers_it_where_no_switch_helps():
    x = torch.randn(8, 3000, dtype=torch.float64)
    assert "tenon.portable()" in str(tenon.explain(torch.sum, x, dim=1))
    report = tenon.explain(nn.Sequential(nn.LayerNorm(3000), nn.Softmax(1)).double(), x)
    assert "tenon.portable()" in report.advice.line
    assert report.gap.differing and not report.advice.gap.differing


def test_a_strict_block_raises_and_changes_nothing():
    x = torch.rand(3)
    before = x.clone()
    with tenon.portable():
        for name, call in {
            "digamma": x.digamma_,
            "logspace": lambda: torch.logspace(0, 1, 11),
            "lgamma": lambda: torch.arange(5).lgamma(),
            "mul": lambda: x.to(torch.complex64) * 2j,
            "_to_copy": lambda: x.to(torch.float8_e4m3fnuz),
            "poisson": lambda: torch.poisson(x),
        }.items():
            with pytest.raises(tenon.Error, match=f"make {name} portable"):
                call()
        with pytest.raises(RuntimeError, match="mat1 and mat2 shapes cannot be multiplied"):
            torch.ones(2, 3) @ torch.ones(2, 3)
    assert torch.equal(x, before)


@pytest.mark.parametrize("status", ["memory", "device", "unsupported"])
def test_a_failure_is_not_taken_for_a_missing_op(monkeypatch, status):
    def fail(*args):
        error = tenon.Error("the machine failed")
        error.status = status
        raise error

    monkeypatch.setattr(type(tenon.exp), "_run_labelled", fail)
    with pytest.raises(tenon.Error, match="machine failed"), tenon.portable(strict=False) as run:
        torch.exp(torch.ones(3), out=torch.empty(3))
    assert not run.uncovered


def test_running_out_of_memory_raises_in_both_modes():
    tall, wide = torch.ones(1, 1).expand(1 << 24, 1), torch.ones(1).expand(1 << 24)
    for strict in (True, False):
        with tenon.portable(strict=strict), pytest.raises(tenon.Error, match="add") as caught:
            tall + wide
        assert caught.value.status == "memory"


def test_integer_inputs_with_float_results_get_the_profiles_bits():
    powers = torch.arange(1, 2001)
    expected = tenon.pow(1.001, powers, context=PORTABLE), tenon.arange(0, 70, 0.1)
    out = torch.empty(0)
    with tenon.portable() as run:
        results = 1.001**powers, torch.arange(0, 70, 0.1)
        torch.pow(1.001, powers, out=out)
        assert (powers * 3 // 2).sum() == sum(n * 3 // 2 for n in range(1, 2001))
    assert [x.tolist() for x in results] == [x.tolist() for x in expected]
    assert torch.equal(out, results[0])
    assert run.fidelity.total() == 3


@pytest.mark.parametrize("device", DEVICES)
def test_the_lower_index_wins_a_tie(device):
    x = torch.randint(4, (300,)).float()
    values = x.tolist()
    rising = sorted(range(300), key=lambda i: values[i])
    falling = sorted(range(300), key=lambda i: -values[i])
    x = x.to(device)
    with tenon.portable():
        assert x.sort().indices.tolist() == x.long().argsort().tolist() == rising
        assert x.topk(90).indices.tolist() == falling[:90]
        assert x.topk(9, largest=False, sorted=False).indices.tolist() == rising[:9]
        assert x.argmax() == x.max(0).indices == (x == 3).max(0).indices == falling[0]
        assert x.kthvalue(40).indices == rising[39]
        assert x.median(0).indices == rising[149]
        assert x.median() == values[rising[149]]


def draw(device):
    torch.manual_seed(1)
    weights = torch.tensor([[0.0, 1.0, 3.0]], device=device).expand(4000, 3)
    return [
        torch.rand(4000, device=device),
        torch.randint(3, 9, (4000,), device=device),
        torch.randn(4000, device=device) * 2,
        torch.empty(4000, device=device).exponential_(4),
        f.dropout(torch.ones(4000, device=device), 0.25),
        torch.multinomial(weights, 1),
        torch.multinomial(weights[0], 4000, replacement=True),
    ]


@pytest.mark.parametrize("device", DEVICES)
def test_a_seed_fixes_random_numbers(device):
    with tenon.portable():
        here, there = draw("cpu"), draw(device)
    assert list(map(bits, here)) == list(map(bits, there))
    for index, (ours, theirs) in enumerate(zip(here, draw("cpu"), strict=True)):
        assert index > 1 or torch.equal(ours, theirs)
        spread = theirs.double().std()
        assert abs(ours.double().mean() - theirs.double().mean()) < 0.1 * spread
        assert abs(ours.double().std() - spread) < 0.1 * spread


def attention_layer():
    layer = nn.MultiheadAttention(64, 4, batch_first=True)
    nn.init.normal_(layer.in_proj_bias, std=0.1)
    return layer, lambda x: layer(x, x, x)[0]


def first_result_of(layer):
    return layer, lambda x: layer(x)[0]


LAYERS = {
    "attention": attention_layer,
    "encoder": lambda: (nn.TransformerEncoderLayer(64, 4, 96, batch_first=True),) * 2,
    "gru": lambda: first_result_of(nn.GRU(64, 16, 2, batch_first=True, bidirectional=True)),
    "lstm": lambda: first_result_of(nn.LSTM(64, 16, 2, batch_first=True, proj_size=8)),
    "rnn": lambda: first_result_of(nn.RNN(64, 16, batch_first=True, bias=False)),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", LAYERS)
def test_a_16_bit_layer_does_not_depend_on_its_batch_or_on_autograd(name, device):
    (layer, run), x = LAYERS[name](), torch.randn(4, 10, 64).bfloat16()
    layer.eval().bfloat16()
    with tenon.portable():
        alone = run(x[2:3])
    layer.to(device)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode(), tenon.portable():
            assert bits(run(x.to(device))[2:3]) == bits(alone)


def test_vmap_is_a_batch_like_any_other():
    layers = nn.Conv1d(3, 4, 3), nn.Linear(38, 20), nn.RMSNorm(20)
    model, x = nn.Sequential(*layers).bfloat16(), torch.randn(5, 3, 40).bfloat16()
    with tenon.portable():
        assert bits(torch.vmap(model)(x)) == bits(model(x))


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
def test_recurrent_layers_mean_what_they_do_in_pytorch(kind):
    x = torch.randn(6, 3, 5)
    packed = nn.utils.rnn.pack_padded_sequence(x, [2, 6, 4], enforce_sorted=False)
    extra = {nn.RNN: {"nonlinearity": "relu"}, nn.LSTM: {"proj_size": 3}}.get(kind, {})
    deep, cell = kind(5, 4, 2, bidirectional=True, **extra), getattr(nn, f"{kind.__name__}Cell")
    plain, cell = kind(5, 4, bias=False, batch_first=True), cell(5, 4)

    def run():
        output, state = deep(packed)
        return output.data, state, deep(x, state), plain(x), plain(x[0]), cell(x[1], cell(x[0]))

    with tenon.portable():
        ours = run()
    torch.testing.assert_close(ours, run())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("hidden", [False, float("-inf"), "lowest", -10000.0])
@pytest.mark.parametrize("window", [300, 270])
def test_attention_does_not_depend_on_left_padding(device, dtype, hidden, window):
    length, paddings = 300, (0, 5, 21)
    query, key, value = torch.randn(3, 3, 2, length, 8).to(dtype)
    causal = torch.ones(length, length, dtype=torch.bool).tril().triu(1 - window)
    mask = causal & (torch.arange(length) >= torch.tensor(paddings).view(3, 1, 1, 1))
    if hidden is not False:
        hidden = torch.finfo(dtype).min if hidden == "lowest" else hidden
        mask = torch.zeros(mask.shape, dtype=dtype).masked_fill(~mask, hidden)
    inputs = query, key[:, :1], value[:, :1], mask
    with tenon.portable():
        together = f.scaled_dot_product_attention(*(x.to(device) for x in inputs), enable_gqa=True)
        for sample, padding in enumerate(paddings):
            for row in (padding, 100, length - 1):  # as a step of decoding sees it, with no mask
                seen = slice(max(padding, row + 1 - window), row + 1)
                own = query[sample, :, row, None], key[sample, 0, seen], value[sample, 0, seen]
                assert bits(f.scaled_dot_product_attention(*own)) == bits(
                    together[sample, :, row, None]
                )


def test_a_finite_mask_does_not_drop_a_key_that_outweighs_it():
    query, key = torch.tensor([[200.0]]), torch.tensor([[100.0], [0.0]])
    value, mask = torch.tensor([[1.0], [2.0]]), torch.tensor([[-10000.0, 0.0]])
    assert tenon.scaled_dot_product_attention(query, key, value, mask, context=PORTABLE) == 1


def test_attention_has_the_bits_of_its_formula_where_no_leading_key_is_masked():
    query, key, value = torch.randn(3, 2, 40, 8)
    mask = torch.randn(40, 40).masked_fill(torch.rand(40, 40) < 0.3, float("-inf"))
    mask[:, 0] = 0
    with tenon.portable():
        weights = ((query * 0.3**0.5) @ (key * 0.3**0.5).mT + mask).softmax(-1)
        result = f.scaled_dot_product_attention(query, key, value, mask, scale=0.3)
        assert bits(result) == bits(weights @ value)


def test_gather_by_an_expanded_int32_index_is_not_left_to_pytorchs_cpu():
    x, rows = torch.randn(3, 32), torch.randint(3, (65, 1))
    with tenon.portable():
        found = x.gather(0, rows.int().expand(65, 32))
    assert torch.equal(found, x[rows[:, 0]])
