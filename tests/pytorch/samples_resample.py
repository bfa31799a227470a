"""PyTorch's side of interpolation, the norms, attention's gradients and cdist, in Tenon's terms.

REFERENCES take Tenon's arguments by name. DERIVED make such calls from PyTorch's OpInfo samples.
"""

import math

import torch
from torch.nn import functional

aten = torch.ops.aten


def gradients(function, inputs, gradient):
    with torch.enable_grad(), torch.autocast(gradient.device.type, enabled=False):
        inputs = [x.detach().requires_grad_() for x in inputs]
        return torch.autograd.grad(function(*inputs), inputs, gradient)


def interpolate_backward(grad_output, input_size, **options):
    if "scale_factor" not in options:
        options["size"] = grad_output.shape[2:]
    x = grad_output.new_zeros(input_size)
    return gradients(lambda x: functional.interpolate(x, **options), [x], grad_output)


def group_sizes(x, num_groups):
    return *x.shape[:2], math.prod(x.shape[2:]), num_groups


def native_group_norm(input, num_groups, weight=None, bias=None, eps=1e-5):
    sizes = group_sizes(input, num_groups)
    return aten.native_group_norm(input.contiguous(), weight, bias, *sizes, eps)


def native_group_norm_backward(grad_out, input, mean, rstd, num_groups, output_mask, weight=None):
    tensors = grad_out.contiguous(), input.contiguous(), mean, rstd, weight
    return aten.native_group_norm_backward(*tensors, *group_sizes(input, num_groups), output_mask)


def fused_rms_norm(input, normalized_shape, weight=None, eps=None):
    return aten._fused_rms_norm(input, normalized_shape, weight, eps)


def fused_rms_norm_backward(grad_out, input, normalized_shape, rstd, output_mask, weight=None):
    """Only a GPU has the op. On a CPU this is its formula, in double."""
    if input.is_cuda:
        given = grad_out, input, normalized_shape, rstd, weight, output_mask
        return aten._fused_rms_norm_backward(*given)
    dy, scaled = grad_out.double(), input.double() * rstd
    g = dy if weight is None else dy * weight
    dims = tuple(range(-len(normalized_shape), 0))
    dx = rstd * (g - scaled * (g * scaled).mean(dims, keepdim=True))
    dw = (dy * scaled).sum_to_size(normalized_shape)
    return dx.to(input.dtype), dw.to(input.dtype) if output_mask[1] else None


def native_layer_norm_backward(weight=None, bias=None, **others):
    return aten.native_layer_norm_backward(weight=weight, bias=bias, **others)


def attention_backward(grad_out, query, key, value, **options):
    def attend(*inputs):
        return functional.scaled_dot_product_attention(*inputs, **options)

    return gradients(attend, [query, key, value], grad_out)


def attention_with_lse(query, key, value, is_causal=False, **options):
    wide = torch.promote_types(query.dtype, torch.float32)
    keys = key.repeat_interleave(query.size(-3) // key.size(-3), -3)
    scores = query.to(wide) @ keys.to(wide).mT * query.size(-1) ** -0.5
    if is_causal:
        scores = scores.masked_fill(torch.ones_like(scores).triu(1).bool(), -torch.inf)
    attend = functional.scaled_dot_product_attention
    return attend(query, key, value, is_causal=is_causal, **options), scores.logsumexp(-1)


REFERENCES = {
    "interpolate_backward": interpolate_backward,
    "native_group_norm": native_group_norm,
    "native_group_norm_backward": native_group_norm_backward,
    "native_layer_norm_backward": native_layer_norm_backward,
    "_fused_rms_norm": fused_rms_norm,
    "_fused_rms_norm_backward": fused_rms_norm_backward,
    "scaled_dot_product_attention_backward": attention_backward,
    "scaled_dot_product_attention_with_lse": attention_with_lse,
    "_weight_norm_interface": aten._weight_norm_interface,
    "_weight_norm_interface_backward": aten._weight_norm_interface_backward,
    "_cdist_backward": aten._cdist_backward,
}


def call(op, **arguments):
    return op, REFERENCES[op], (), arguments


def named(sample, *names):
    return dict(zip(names, sample.args, strict=False)) | sample.kwargs


def from_interpolate(info, name, sample):
    """The mode "area" is adaptive pooling, and `recompute_scale_factor` only picks a size."""
    x, given = sample.input, named(sample, "size", "scale_factor", "mode", "align_corners")
    if given["mode"] == "area":
        return
    y = info.op(x, **given)
    if given.pop("recompute_scale_factor", False) or not given.get("scale_factor"):
        given |= {"size": y.shape[2:], "scale_factor": None}
    options = {key: value for key, value in given.items() if value is not None}
    can_antialias = given["mode"] in ("bilinear", "bicubic") and (x.is_cuda or x.itemsize > 2)
    for antialias in {False, can_antialias}:
        yield name, info.op, (x,), options | {"antialias": antialias}
        if x.is_floating_point():
            same = {key: value for key, value in options.items() if key != "size"}
            same |= {"input_size": list(x.shape), "antialias": antialias}
            yield call("interpolate_backward", grad_output=torch.randn_like(y), **same)


def from_group_norm(info, name, sample):
    x, given = sample.input, named(sample, "num_groups", "weight", "bias", "eps")
    if x.numel() > 0:
        yield call("native_group_norm", input=x, **given)
        y, mean, rstd = native_group_norm(x, **given)
        weight = given.get("weight")
        saved = {"input": x, "mean": mean, "rstd": rstd, "weight": weight}
        mask = [True, weight is not None, weight is not None]
        options = {"num_groups": given["num_groups"], "output_mask": mask}
        yield call("native_group_norm_backward", grad_out=torch.randn_like(y), **saved, **options)


def from_rms_norm(info, name, sample):
    """Weight norm has no samples of its own, and borrows these."""
    x, given = sample.input, named(sample, "normalized_shape", "weight", "eps")
    if x.numel() == 0:
        return
    yield call("_fused_rms_norm", input=x, **given)
    dy, rstd = torch.randn_like(x), fused_rms_norm(x, **given)[1]
    given.pop("eps", None)
    mask = [True, given.get("weight") is not None]
    yield call(
        "_fused_rms_norm_backward", grad_out=dy, input=x, rstd=rstd, output_mask=mask, **given
    )
    for dim in {0, x.dim() - 1}:
        g = torch.randn_like(torch.norm_except_dim(x, 2, dim))
        yield call("_weight_norm_interface", v=x, g=g, dim=dim)
        norms = aten._weight_norm_interface(x, g, dim)[1]
        saved = {"saved_v": x, "saved_g": g, "saved_norms": norms}
        yield call("_weight_norm_interface_backward", grad_w=dy, **saved, dim=dim)


def from_attention(info, name, sample):
    given = {"query": sample.input} | named(sample, "key", "value")
    if not given.get("dropout_p"):
        dy = torch.randn_like(info.op(**given))
        yield call("scaled_dot_product_attention_backward", grad_out=dy, **given)
        if given.get("attn_mask") is None:
            plain = {k: v for k, v in given.items() if k not in ("attn_mask", "dropout_p")}
            yield call("scaled_dot_product_attention_with_lse", **plain)


def from_cdist(info, name, sample):
    x1, given = sample.input, named(sample, "x2", "p", "compute_mode")
    if x1.shape[:-2] == given["x2"].shape[:-2] and x1.itemsize > 2:
        y = info.op(x1, **given)
        saved = {"x1": x1, "x2": given["x2"], "p": float(given.get("p", 2)), "cdist": y}
        yield call("_cdist_backward", grad=torch.randn_like(y), **saved)


DERIVED = {
    "group_norm": from_group_norm,
    "rms_norm": from_rms_norm,
    "scaled_dot_product_attention": from_attention,
    "cdist": from_cdist,
}
