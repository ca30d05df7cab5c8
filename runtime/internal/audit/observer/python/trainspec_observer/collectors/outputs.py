"""Records what a comparison of two runs needs beyond an audit: inputs, layers' outputs and the packages' versions."""

from __future__ import annotations

import sys
import zlib

import torch
from torch import Tensor, nn

from .. import places, recording, records, request, seeding, tensors
from ..backward import Pass
from ..catalog import label
from ..forward import Call
from ..script import Collector, Script
from ..sketcher import Nudger, uses_tf32

_MOST_LAYERS, _MOST_PASSES = 2048, 4096
# A GPU deals the numbers for a tensor of this size out by its count of processors.
_DRAWS = 1 << 22


class Outputs(Collector):
    name = "outputs"

    def __init__(self, script: Script) -> None:
        super().__init__(script)
        self._nudger = Nudger(request.NUDGE, request.NUDGE_SEED)
        self._inputs: list[Tensor] = []
        self._input: Tensor | None = None
        self._layers: dict[nn.Module, Tensor] = {}

    def call_begins(self, call: Call, inputs: list[Tensor]) -> None:
        for weight in filter(tensors.is_readable, call.module.parameters()):
            self._nudger.nudge(weight)
        if self._input is None and (real := [each for each in inputs if _is_real(each) and not each.requires_grad]):
            self._input = tensors.sample(real[0])

    def module_returned(self, call: Call, module: nn.Module, outputs: list[Tensor]) -> None:
        if (
            not self._inputs
            and module not in self._layers
            and len(self._layers) < _MOST_LAYERS
            and _is_real(outputs[0])
        ):
            self._layers[module] = tensors.sample(outputs[0])

    def pass_ended(self, current: Pass, record: records.Pass) -> None:
        if len(self._inputs) < _MOST_PASSES:
            self._inputs.append(torch.zeros(0) if self._input is None else self._input)
        self._input = None

    def _name(self, module: nn.Module) -> str:
        """As in "1 (ReLU) of critic"."""
        name, kind, root = self.catalog.name_of(module), type(module).__name__, self.catalog.root_of(module)
        name = name if name == kind else f"{name} ({kind})"
        return f"{name} of {label(root)}" if root is not module and len(self.catalog.models) > 1 else name

    def finish(self) -> None:
        device = self.catalog.device
        # The last eight bytes of a GPU's state count its draws.
        has_drawn = device.type == "cuda" and bool(torch.cuda.get_rng_state(device)[-8:].any())
        convolves = any(isinstance(each.owner, (nn.modules.conv._ConvNd, nn.RNNBase)) for each in self.catalog.weights)
        record = records.Outputs(
            inputs=self._inputs,
            layers=[records.LayerOutput(self._name(each), values) for each, values in self._layers.items()],
            packages=_packages(),
            generators={each.type: _draws(each) for each in (torch.device("cpu"), *([device] * has_drawn))},
            seeded_by_us=torch.initial_seed() == seeding.SEED,
            uses_tf32=uses_tf32(device) or device.type == "cuda" and convolves,
        )
        recording.write(record)


def _is_real(tensor: Tensor) -> bool:
    return tensor.is_floating_point() and tensor.numel() > 0 and tensors.is_readable(tensor)


def _draws(device: torch.device) -> int:
    generator = torch.Generator(device).manual_seed(0)
    size = _DRAWS if device.type == "cuda" else 1024
    mask = torch.empty(size, device=device, dtype=torch.float32).bernoulli_(0.5, generator=generator)
    order = torch.randperm(64, generator=generator, device=device)
    return zlib.crc32(bytes(mask[-256:].long().tolist() + order.tolist()))


def _packages() -> dict[str, str]:
    found = {"python": sys.version.split()[0]}
    for name, module in list(sys.modules.items()):
        own = getattr(module, "__dict__", {})
        # Some libraries keep their attributes aside, to import them lazily.
        version = own.get("__version__") or own.get("_objects", {}).get("__version__") if "." not in name else None
        is_standard = places.is_installed(file := own.get("__file__") or "") and "-packages" not in file
        if isinstance(version, str) and not is_standard and not name.startswith("_"):
            found[name] = version
    return found
