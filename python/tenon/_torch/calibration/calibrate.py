"""Finds the plan of each library call that a model makes on a GPU, and writes a machine file."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import torch

from tenon._calibration import CalibratedCall, Calibration
from tenon._context import Kernel, LibraryCall
from tenon._core import Error
from tenon._machines import Choice
from tenon._progress import advance, stage
from tenon._side import Side
from tenon._torch.calibration import candidates
from tenon._torch.calibration.calls import Signature, distinct_calls
from tenon._torch.calibration.gpu import describe_gpu
from tenon._torch.calibration.launches import Launch, launches_of_each
from tenon._torch.calibration.probes import Probe, Prober, can_cancel
from tenon._torch.calibration.simulator import Key, Simulator, fields_of, save_machine
from tenon._torch.execution.process import flags_as
from tenon._torch.execution.runner import Runner
from tenon._torch.subjects.subject import Subject

# The multiplications of a sample. A small one refutes nearly every wrong plan, and does so quickly.
SMALL_SAMPLE, LARGE_SAMPLE = 1 << 17, 1 << 24
# Without cancellation, two orders differ in about one 16-bit result of some thousands.
ENOUGH_PLAIN_ELEMENTS = 1 << 16


def calibrate_function(subject: Subject, path: Path, side: Side) -> Calibration:
    if not side.on_gpu and not side.device.endswith(".tenon"):
        raise Error(f"calibration runs on 'cuda', 'cuda:N' or a machine file, not on '{side}'")
    if side.settings:
        raise Error("calibration follows PyTorch's own flags, so its device takes no settings")
    if side.on_gpu and not torch.cuda.is_available():
        raise Error("calibration needs the GPU that the file is to describe, and PyTorch has none")
    if not path.parent.is_dir():
        raise Error(f"{path}: its folder does not exist")
    gpu = Runner(side)
    with ExitStack() as stack:
        stack.enter_context(stage("calibrating"))
        if side.on_gpu:
            stack.enter_context(torch.cuda.device(gpu.device))
        signatures = distinct_calls(subject, gpu)
        stack.enter_context(torch.no_grad())
        stack.enter_context(torch._C._DisableAutocast())
        calibrator = Calibrator(gpu, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        calls = calibrator.calibrate(signatures)
    choices = {(call.kind, call.dims): Choice(call.plan, call.kernel, call.fit) for call in calls}
    save_machine(path, calibrator.description, choices)
    return Calibration(path, calibrator.description, calls)


@contextmanager
def _as_in_the_model(signature: Signature) -> Iterator[None]:
    """With its flags, except autocast, which has already had its say."""
    with flags_as(signature.restore_flags), torch.no_grad(), torch._C._DisableAutocast():
        yield


class Calibrator:
    def __init__(self, gpu: Runner, folder: Path) -> None:
        self._gpu, self._prober = gpu, Prober(gpu)
        self.description = describe_gpu(gpu, self._prober, folder)
        self._draft = partial(Simulator, folder, self.description)
        self._accepted: dict[str, list[str]] = defaultdict(list)  # the plans, by kind
        self._calls: dict[Key, LibraryCall] = {}  # as the simulator sees them without the file

    def calibrate(self, signatures: list[Signature]) -> list[CalibratedCall]:
        groups = self._by_library_call(signatures)
        firsts = [group[0] for group in groups.values()]
        # With an empty plan for each call, the simulator shows the plan that a choice starts from.
        plain = self._draft(dict.fromkeys(groups, candidates.unnamed("")))
        choices = {}
        for key, signature, launches in zip(groups, firsts, self._launches(firsts), strict=True):
            advance(f"probing {signature}")
            with _as_in_the_model(signature):
                choices[key] = self._search(plain, self._calls[key], signature, launches)
        draft = self._draft(choices)
        calls = []
        for key, choice in choices.items():
            advance(f"confirming {groups[key][0]}")
            for signature in groups[key]:
                if choice.fit in ("exact", "unconfirmed"):
                    choice = choice._replace(fit=self._confirm(draft, signature, choice.fit))
            calls.append(CalibratedCall(str(groups[key][0]), *key, *choice))
        return calls

    def _by_library_call(self, signatures: list[Signature]) -> dict[Key, list[Signature]]:
        """Leaves out the calls whose kernel the simulator knows without a machine file."""
        simulator, groups = self._draft({}), defaultdict(list)
        for signature in signatures:
            with _as_in_the_model(signature):
                kernel = simulator.library_kernel(signature)
            if kernel and (call := kernel.library_call):
                groups[call.kind, call.dims].append(signature)
                self._calls[call.kind, call.dims] = call
        return groups

    def _launches(self, signatures: list[Signature]) -> list[list[Launch]]:
        def launch(signature: Signature) -> None:
            with _as_in_the_model(signature):
                signature.blank(self._gpu.device).run()

        if not self._gpu.side.on_gpu:
            return [[] for _ in signatures]
        return launches_of_each(partial(launch, signature) for signature in signatures)

    def _search(
        self, plain: Simulator, call: LibraryCall, signature: Signature, launches: Sequence[Launch]
    ) -> Choice:
        kernel, roles = _library_kernel(plain, signature), signature.roles
        probes = self._prober.probes(signature)
        likely = [
            *candidates.from_launches(call, signature, launches),
            *(candidates.unnamed(choice.plan) for choice in candidates.from_shipped_file(call)),
            *map(candidates.unnamed, (*self._accepted[call.kind], "")),
        ]
        if not self._prober.is_repeatable(probes[0]):
            return likely[0]._replace(fit="racing")
        samples = [p.sample(work) for work in (SMALL_SAMPLE, LARGE_SAMPLE) for p in probes]

        def each_candidate() -> Iterator[Choice]:
            plans = [choice.plan for choice in likely]
            yield from (choice for i, choice in enumerate(likely) if choice.plan not in plans[:i])
            for sample in samples[: len(probes)]:
                yield from candidates.from_search(sample, roles.result, kernel.plan, plain.side)

        for choice in each_candidate():
            plan = kernel.plan | fields_of(choice.plan)
            if all(plain.reproduces(sample, roles, plan) for sample in samples):
                if choice.plan not in self._accepted[call.kind]:
                    self._accepted[call.kind].append(choice.plan)
                result = samples[-1].expected
                is_telling = can_cancel(signature) or result.itemsize > 2
                is_telling |= result.numel() >= ENOUGH_PLAIN_ELEMENTS
                is_timed = call.library == "cuDNN" and torch.backends.cudnn.benchmark
                return choice._replace(
                    fit="exact" if is_telling and not is_timed else "unconfirmed"
                )
        return likely[0]._replace(fit="none")

    def _confirm(self, draft: Simulator, signature: Signature, fit: str) -> str:
        """Lowers the fit unless the file itself gives the bits of fresh probes."""

        def reproduces(probe: Probe) -> bool:
            sample = probe.sample(LARGE_SAMPLE)
            return draft.reproduces(sample, probe.roles, {} if sample.is_whole else plan)

        with _as_in_the_model(signature):
            plan = _library_kernel(draft, signature).plan
            if not all(map(reproduces, self._prober.probes(signature))):
                return "none"
            is_sure = all(map(reproduces, self._prober.extreme_probes(signature)))
        return fit if is_sure else "unconfirmed"


def _library_kernel(simulator: Simulator, signature: Signature) -> Kernel:
    if not (kernel := simulator.library_kernel(signature)):
        raise Error(f"the simulator refuses {signature} under the plan that was found for it")
    return kernel
