"""From the kernels that cuDNN launched on an H100 to plans."""

import pytest

torch = pytest.importorskip("torch")

import tenon  # noqa: E402
from tenon._torch.calibration import cudnn  # noqa: E402
from tenon._torch.calibration.convolutions import Convolution, Layer  # noqa: E402
from tenon._torch.calibration.launches import Launch  # noqa: E402

AMPERE = (
    "sm80_xmma_fprop_implicit_gemm_f16f16_f16f32_f32_nhwckrsc_nhwc_tilesize64x32x64_stage5_"
    "warpsize2x2x1_g1_tensor16x8x16_execute_kernel__5x_cudnn"
)
STREAM_K = (
    "sm90_xmma_fprop_implicit_gemm_f16f16_f16f32_f32_nhwckrsc_nhwc_tilesize64x64x64_"
    "warpgroupsize1x1x1_g1_execute_segment_k_on_kernel__5x_cudnn"
)
TILES = "terms=by_channel channel_tile=64 tensor_core=16"


def call_of(channels):
    layer = Layer((3, 3), (1, 1), (1, 1), (1, 1), 1, channels, 640, (8, 8))
    return Convolution("output", "float16", "nhwc", layer, 1)


def launched(name, grid):
    return [Launch("nhwcAddPaddingKernel", (9, 9, 9), (256, 1, 1)), Launch(name, grid, (128, 1, 1))]


@pytest.mark.parametrize(
    ("channels", "slices", "knobs", "plan", "fit"),
    [
        (512, 1, "", TILES, "exact"),
        (40, 4, "", "terms=by_tap channel_tile=16 tensor_core=16", "exact"),
        (512, 4, "knob12=-1", f"{TILES} slices=4 dealt=576", "exact"),
        (512, 4, "knob12=3", f"{TILES} slices=4 dealt=576 slice_merge=last_first", "exact"),
        (512, 4, "", f"{TILES} slices=4 dealt=576", "unconfirmed"),
    ],
)
def test_split_k_depends_on_the_channels_and_the_buffers(channels, slices, knobs, plan, fit):
    choice = cudnn.decode(call_of(channels), launched(AMPERE, (20, 1, slices)), knobs)
    assert (choice.plan, choice.fit) == (plan, fit)


def test_stream_k_has_a_plan_only_if_all_tiles_are_cut_alike():
    knobs = "knob27=2 knob28=4"
    assert "slices=4 " in cudnn.decode(call_of(512), launched(STREAM_K, (48, 2, 1)), knobs).plan
    assert cudnn.decode(call_of(512), launched(STREAM_K, (56, 2, 1)), knobs).fit == "none"


def test_an_unknown_kernel_has_no_plan():
    assert cudnn.decode(call_of(512), launched("a_new_kernel", (1, 1, 1))).fit == "none"


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("rank", [2, 3])
def test_the_survey_writes_the_planners_key(rank, layout):
    geometry = [axes[-rank:] for axes in ((2, 3, 4), (3, 2, 1), (0, 1, 2), (2, 1, 3))]
    layer = Layer(*geometry, 2, 6, 10, (7, 8, 9)[-rank:])
    call, kernels = Convolution("output", "tf32", layout, layer, 5), []
    x, w = (torch.empty_strided(shape, call.strides(shape)).zero_() for shape in call.shapes[:2])
    context = tenon.Context("sim:h100", tracer=kernels.append, conv_tf32=True)
    windows = {name: getattr(layer, name) for name in ("stride", "padding", "dilation")}
    tenon.convolution(x, w, **windows, groups=2, context=context)
    key = kernels[-1].library_call
    assert (key.kind, tuple(key.dims)) == (call.kind, call.dims)
    assert Convolution.of_library_call(key.kind, key.dims) == call
