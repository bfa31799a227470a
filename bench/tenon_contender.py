"""Tenon's side: ops through its C API, and programs as its examples."""

import re
import subprocess
import tempfile
from ctypes import c_void_p, sizeof
from dataclasses import replace
from pathlib import Path

import llama
from contender import NETWORK_PASSES, Contender, Setup, digest_step
from libtenon import CONTIGUOUS, MAX_RESULTS, Library, TenonError
from networks import IMAGE_SIDE, PIXELS, PROMPT
from workloads import PROGRAMS, Workload


class Tenon(Contender):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.library = Library(setup.build, setup.device)
        self.scratch = tempfile.TemporaryDirectory()
        self.command: list[str] = []

    def describe(self) -> str:
        version, model = self.library.c.tn_version(), self.library.info.model
        return f"Tenon {version.decode()} on {model.decode()}"

    def prepare(self, workload: Workload) -> list[float]:
        library = self.library
        library.release()
        library.do("tn_memory_release_cache", library.device)
        settings = {"threads": str(self.setup.threads), **workload.settings}
        tensors = library.tensors(workload)
        self.command = []
        prepare = self.prepare_program if workload.op in PROGRAMS else self.prepare_op
        result = prepare(workload, settings, tensors)
        if not result:
            return []
        return library.values(result, digest_step(library.c.tn_tensor_numel(result)))

    def prepare_op(
        self, workload: Workload, settings: dict[str, str], tensors: dict[str, c_void_p]
    ) -> c_void_p:
        library, results = self.library, (c_void_p * MAX_RESULTS)()
        context = library.make("context", "tn_context_create", ...)
        for name, value in settings.items():
            library.do("tn_context_set", context, name, value)
        if workload.foreach:
            return self.prepare_foreach(workload, context, tensors)
        rest: tuple[object, ...]
        if workload.op == "contiguous":
            name, rest = "tn_contiguous", (tensors["input"], CONTIGUOUS)
        elif workload.op == "clone":
            name, rest = "tn_to", (tensors["input"], library.c.tn_tensor_dtype(tensors["input"]))
        else:
            name, rest = "tn_call_run", (library.call(workload.op, **workload.bound_to(tensors)),)
        run, release = getattr(library.c, name), library.c.tn_tensor_release
        library.do(name, context, results, *rest)
        handles = [c_void_p(result) for result in results if result]
        library.owned += [("tensor", handle) for handle in handles]
        slots = [c_void_p.from_buffer(results, i * sizeof(c_void_p)) for i in range(len(handles))]
        results[:] = [None] * MAX_RESULTS

        def work() -> None:
            if status := run(context, results, *rest):
                library.check(status)
            for slot in slots:
                release(slot)
                slot.value = None

        self.work = work
        return handles[0]

    def prepare_foreach(
        self, workload: Workload, context: c_void_p, tensors: dict[str, c_void_p]
    ) -> c_void_p:
        """A call for each entry of the lists. It writes in place, or over its first results."""
        library, whole = self.library, workload.bound_to(tensors)
        lists = {name: x for name, x in whole.items() if isinstance(x, list)}
        calls = []
        for entries in zip(*lists.values(), strict=True):
            own = dict(zip(lists, entries, strict=True))
            call = library.call(workload.op, **whole | own)
            results = [own[name] for name in workload.updates] or library.run(context, call)
            calls.append(((c_void_p * MAX_RESULTS)(*results), call))
        run = library.c.tn_call_run

        def work() -> None:
            for results, call in calls:
                if status := run(context, results, call):
                    library.check(status)

        work()
        self.work = work
        return c_void_p(calls[0][0][0])

    def prepare_program(
        self, workload: Workload, settings: dict[str, str], tensors: dict[str, c_void_p]
    ) -> c_void_p:
        library, scratch = self.library, Path(self.scratch.name)
        self.command = [str(self.setup.build / "examples" / workload.op)]
        if workload.op == "overhead":
            self.command += ["--device", self.setup.device]
            return c_void_p()
        names = "model.safetensors", "image", "logits"
        weights, image, logits = (str(scratch / name) for name in names)
        bundle = library.make("bundle", "tn_bundle_create", ...)
        for name, tensor in tensors.items():
            library.do("tn_bundle_set_tensor", bundle, name, tensor)
        library.do("tn_bundle_save", None, bundle, weights)
        library.release()
        Path(image).write_bytes(b"P6 %d %d 255\n" % (IMAGE_SIDE, IMAGE_SIDE) + PIXELS)
        if workload.op == "llama":
            self.command += llama.run_of(workload).command_line(scratch)
        else:
            inputs = [image] if workload.op == "resnet18" else map(str, PROMPT)
            self.command += [weights, *inputs, "--time", str(NETWORK_PASSES)]
        self.command += ["--device", self.setup.device]
        for setting in settings.items():
            self.command += ["--set", "=".join(setting)]
        self.run_program("--logits", logits)
        library.c.tn_bundle_tensor.restype = c_void_p
        saved = library.make("bundle", "tn_bundle_load", ..., logits)
        return c_void_p(library.c.tn_bundle_tensor(saved, b"logits"))

    def run_program(self, *options: str) -> float:
        ran = subprocess.run([*self.command, *options], capture_output=True, text=True, check=False)
        median = re.search(r"^(\S+) seconds", ran.stdout, re.MULTILINE)
        if ran.returncode != 0 or not median:
            raise TenonError(f"{self.command[0]} failed: {ran.stderr.strip()}")
        return float(median[1])

    def take_turn(self) -> list[float]:
        return [self.run_program()] if self.command else super().take_turn()


class Native(Tenon):
    """The peer of Tenon's other profiles."""

    def prepare(self, workload: Workload) -> list[float]:
        settings = {**workload.settings, "profile": "native"}
        return super().prepare(replace(workload, settings=settings))
