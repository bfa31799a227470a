"""llama.cpp's side, through the packages llama-cpp-python and gguf."""

import ctypes
import functools
import statistics
import tempfile
from typing import Any

import gguf
import llama
import llama_cpp
import numpy
from contender import Contender, Setup, digest_step, wall_seconds
from libtenon import Library
from llama import SMOLLM2
from numpy.typing import NDArray
from workloads import Data, Workload

POSITIONS = 512


@llama_cpp.llama_log_callback  # type: ignore[untyped-decorator]
def discard_log(*_: object) -> None:
    pass


def pair_neighbours(matrix: NDArray[numpy.float32]) -> NDArray[numpy.float32]:
    """llama.cpp rotates neighbouring elements of a head, where transformers pairs its halves."""
    halves = matrix.reshape(-1, 2, SMOLLM2.head_width // 2, SMOLLM2.width)
    return halves.swapaxes(1, 2).reshape(matrix.shape)


class Bfloat16(Contender):
    format = gguf.GGMLQuantizationType.BF16

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.library = Library(setup.build, setup.device)
        llama_cpp.llama_log_set(discard_log, None)
        llama_cpp.llama_backend_init()
        with tempfile.NamedTemporaryFile(suffix=".gguf") as file:
            self.write_model(file.name)
            options = llama_cpp.llama_model_default_params()
            options.n_gpu_layers = 0
            model = llama_cpp.llama_model_load_from_file(file.name.encode(), options)
        if not model:
            raise RuntimeError("llama.cpp did not load the model")
        self.contexts = [self.make_context(model, flash) for flash in (False, True)]

    def describe(self) -> str:
        features = llama_cpp.llama_print_system_info().decode().replace(" = 1 |", "")
        return f"llama-cpp-python {llama_cpp.__version__}, {features.strip()}"

    def random(self, data: Data, seed: int) -> NDArray[numpy.float32]:
        library, floats, dtype = self.library, numpy.empty(data.shape, "float32"), ctypes.c_int()
        library.do("tn_dtype_parse", ctypes.byref(dtype), "float32")
        into = ctypes.c_void_p(floats.ctypes.data), ctypes.c_size_t(floats.nbytes)
        library.do("tn_to_host", None, *into, library.random(data, seed), dtype)
        library.release()
        return floats

    def write_model(self, path: str) -> None:
        writer = gguf.GGUFWriter(path, "llama")
        writer.add_tokenizer_model("none")
        writer.add_vocab_size(SMOLLM2.vocabulary)
        writer.add_context_length(POSITIONS)
        writer.add_block_count(SMOLLM2.layers)
        writer.add_embedding_length(SMOLLM2.width)
        writer.add_feed_forward_length(SMOLLM2.mlp_width)
        writer.add_head_count(SMOLLM2.heads)
        writer.add_head_count_kv(SMOLLM2.kv_heads)
        writer.add_rope_freq_base(llama.ROPE_THETA)
        writer.add_layer_norm_rms_eps(llama.EPS)
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, SMOLLM2.layers)
        for seed, (name, data) in enumerate(SMOLLM2.weights().items()):
            floats = self.random(data, seed)
            if "q_proj" in name or "k_proj" in name:
                floats = pair_neighbours(floats)
            stored = self.format if floats.ndim == 2 else gguf.GGMLQuantizationType.F32
            own_name = names.get_name(name, try_suffixes=[".weight"])
            writer.add_tensor(own_name, gguf.quantize(floats, stored), raw_dtype=stored)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()

    def make_context(self, model: Any, flash_attention: bool) -> Any:
        options = llama_cpp.llama_context_default_params()
        options.n_ctx = POSITIONS
        options.n_threads = options.n_threads_batch = self.setup.threads
        options.flash_attn_type = int(flash_attention)
        return llama_cpp.llama_init_from_model(model, options)

    def predict(self, context: Any, tokens: list[int], start: int) -> NDArray[numpy.float32]:
        llama_cpp.llama_memory_seq_rm(llama_cpp.llama_get_memory(context), 0, start, -1)
        ids = (llama_cpp.llama_token * len(tokens))(*tokens)
        if status := llama_cpp.llama_decode(context, llama_cpp.llama_batch_get_one(ids, len(ids))):
            raise RuntimeError(f"llama_decode returned {status}")
        logits = llama_cpp.llama_get_logits_ith(context, -1)
        return numpy.ctypeslib.as_array(logits, (SMOLLM2.vocabulary,))

    def run_pass(self, context: Any) -> None:
        if not self.steps:
            self.predict(context, self.prompt, 0)
        token = self.prompt[-1]
        for position in range(len(self.prompt), len(self.prompt) + self.steps):
            token = int(self.predict(context, [token], position).argmax())

    def prepare(self, workload: Workload) -> list[float]:
        """Takes flash attention where that is quicker."""
        run = llama.run_of(workload)
        self.prompt, self.steps = run.tokens, run.steps
        for context in self.contexts:
            logits = self.predict(context, self.prompt, 0)
        digest = list(map(float, logits[:: digest_step(logits.size)]))
        passes = [functools.partial(self.run_pass, context) for context in self.contexts]
        self.work = min(passes, key=lambda work: min(wall_seconds(work) for _ in range(2)))
        return digest

    def take_turn(self) -> list[float]:
        passes = [wall_seconds(self.work) for _ in range(1 + llama.PASSES)]
        return [statistics.median(passes[1:]) / max(self.steps, 1)]


class Float16(Bfloat16):
    format = gguf.GGMLQuantizationType.F16


class Int8(Bfloat16):
    format = gguf.GGMLQuantizationType.Q8_0
