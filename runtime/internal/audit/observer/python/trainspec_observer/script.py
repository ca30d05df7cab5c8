"""What collectors share: what is known of the script, and the events that they can be told of."""

from __future__ import annotations

import collections
import contextlib
import functools
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from torch import Tensor, nn

from . import faults, recording, records, request
from .catalog import Catalog
from .epochs.laps import Laps
from .forward import Call, Forward
from .memory import Memory
from .sharding.pipelines import Pipeline
from .taps import Taps
from .tokens.temperature import Thermometer
from .weight import Resized, Weight
from .windows import guard

if TYPE_CHECKING:
    from .access import Access
    from .backward import Pass
    from .graph import Graph
    from .step import Step
    from .tokens.reading import Tokens

# It is given the original __call__, the module and the arguments, and makes the call.
Listener = Callable[[Callable[..., Any], nn.Module, Any, Any], Any]


class StepReached(BaseException):
    """Ends a function of the script's that a probe runs again, before it changes a weight."""


@dataclass
class Clipping:
    by_value: bool = False
    limit: Any = None
    # DeepSpeed takes fp16's loss scale out of the gradients as it clips them.
    loss_scale: float = 1


class Script:
    def __init__(self, memory: Memory | None = None, laps: Laps | None = None) -> None:
        self.catalog, self.forward = Catalog(memory), Forward()
        self.laps, self.taps = laps or Laps(), Taps()
        self.pipeline = Pipeline(self.catalog.mesh)
        # A digest of the batch that context parallelism last split.
        self.whole_batch: Tensor | None = None
        # Whether it is seen from some later step on, and not from its first.
        self.is_later = False
        self.training_thread = 0
        # This is false once a whole step has had no use for calls without gradients.
        self.uses_untrained_calls = True
        # How many epochs a library has been told to train for.
        self.planned_epochs: int | None = None
        self.fault = faults.BY_NAME[request.FAULT]()
        self.end_token: int | None = None
        self.pad_token: int | None = None
        self.thermometer = Thermometer()
        # Whether some model has taken tokens without gradients, as a teacher does.
        self.has_untrained_calls = False
        # While this is set, it is given each module and its output, within a call without gradients.
        self.on_inner_call: Callable[[nn.Module, Any], None] | None = None
        # The steps taken and skipped, by an optimiser's first weight, so that one which is made anew counts on.
        self.steps: collections.Counter[Any] = collections.Counter()
        self.skipped: collections.Counter[Any] = collections.Counter()
        # While this is set, it takes every module's call.
        self.listener: Listener | None = None
        # Whether compiled functions run without the compiler, so that hooks can see into them.
        self.is_uncompiled = False
        self.is_stopping = self.refuses_steps = False
        # While this is set, it is given the roots of each backward pass, and steps and saves are refused.
        self.before_backward: Callable[[list[Tensor]], None] | None = None
        self._collectors: list[Collector] = []
        # For each event, how to tell the collectors that override it.
        self._told: dict[Callable[..., None], list[Callable[..., Any]]] = {}

    def collect_with(self, collectors: list[Collector]) -> None:
        self._collectors, self._told = collectors, {}

    def tell(self, event: Callable[..., None], *args: Any) -> None:
        """event is a method of Collector."""
        if (told := self._told.get(event)) is None:
            name = event.__name__
            own = (each for each in self._collectors if getattr(type(each), name) is not event)
            told = self._told[event] = [functools.partial(each.attempt, getattr(each, name)) for each in own]
        for attempt in told:
            attempt(*args)

    def drop(self, name: str, reason: str) -> None:
        """Tells a collector of no more events."""
        self.collect_with([each for each in self._collectors if each.name != name])
        recording.write(records.Gap(name, reason, ""))

    def listen(self, listener: Listener) -> contextlib.AbstractContextManager[None]:
        return self._with("listener", listener)

    def refusing_steps(self) -> contextlib.AbstractContextManager[None]:
        return self._with("refuses_steps", True)

    def intercepting_backward(self, take: Callable[[list[Tensor]], None]) -> contextlib.AbstractContextManager[None]:
        return self._with("before_backward", take)

    def uncompiled(self) -> contextlib.AbstractContextManager[None]:
        return self._with("is_uncompiled", True)

    @contextlib.contextmanager
    def _with(self, name: str, value: Any) -> Iterator[None]:
        before = getattr(self, name)
        setattr(self, name, value)
        try:
            yield
        finally:
            setattr(self, name, before)


class Collector:
    """Overrides the events that it needs. One that raises is told no more, and costs only the rules that need it."""

    # Its name among Go's record.Collector. One without a name is not for the audit, and its failure ends the run.
    name = ""

    def __init__(self, script: Script) -> None:
        self.script, self.catalog = script, script.catalog
        self._has_stopped = False

    def attempt(self, work: Callable[..., Any], *args: Any) -> Any:
        try:
            return None if self._has_stopped else work(*args)
        except Exception as error:
            if not self.name or guard.is_from_signal(error):
                raise
            self._has_stopped, reason = True, str(error) if isinstance(error, Resized) else self.explain(error)
            recording.write(records.Gap(self.name, reason, traceback.format_exc()))

    def explain(self, error: Exception) -> str:
        return f"trainspec failed to record the {self.name}, which is its own bug: {summarise(error)}"

    def call_begins(self, call: Call, inputs: list[Tensor]) -> None:
        """Comes for an outermost call with gradients. Its own tensors are detached, and inputs are not."""

    def module_returned(self, call: Call, module: nn.Module, outputs: list[Tensor]) -> None:
        """Comes for each module within such a call, and for its own."""

    def call_ended(self, call: Call, outputs: list[Tensor]) -> None: ...

    def call_without_gradients(self, module: nn.Module, args: Any, kwargs: Any) -> None:
        """Comes before an outermost one."""

    def call_without_gradients_ended(self, module: nn.Module, output: Any) -> None: ...

    def compiled_function_called(self, call: Call) -> None:
        """Comes for an outermost one, whose module is the function."""

    def indices_drawn(self, iterator: Any, indices: Any) -> None:
        """Comes when a DataLoader's iterator takes a batch's indices from its sampler."""

    def batch_loaded(self, iterator: Any, batch: Any) -> None: ...

    def set_to_eval_mode(self, module: nn.Module) -> None: ...

    def before_pass(self, current: Pass) -> None:
        """Comes while the graph has none of our hooks, so that it can be differentiated unnoticed."""

    def pass_begins(self, current: Pass) -> None: ...

    def graph_found(self, current: Pass, found: Graph) -> None:
        """Comes for the pass's own graph, and for each that it differentiates from within."""

    def gradients_arrive(self, arrivals: list[tuple[Weight, Tensor]]) -> None:
        """Gives what a pass adds to the weights' gradients, at any time until it ends."""

    def pass_ended(self, current: Pass, record: records.Pass) -> None: ...

    def logits_seen(self, tokens: Tokens, logits_at: Callable[[Tensor], Tensor]) -> None:
        """Comes during a pass. Only then can logits_at give the logits of some positions."""

    def tokens_read(self, pass_number: int, tokens: Tokens, loss: Tensor | None) -> None: ...

    def clip_begins(self) -> None: ...

    def clip_ended(self, clipping: Clipping, norm: Any) -> None: ...

    def step_begins(self, step: Step) -> None:
        """Comes again after each call of a closure."""

    def step_ended(self, step: Step, record: records.Update) -> None: ...

    def saving(self, content: Any, destination: Any) -> None:
        """May come from another thread."""

    def saving_before_training(self, content: Any) -> None: ...

    def loading(self, content: Any, into: Any) -> None:
        """into is a model or an optimiser, or None for what was read from a file."""

    def file_opened(self, path: str) -> None:
        """Comes for a file of safetensors, whose tensors are read one by one."""

    def finish(self) -> None:
        """Comes on every rank, once the script has no more use for its model."""

    def probe_together(self) -> None:
        """Comes next for a sharded model, on all its ranks. Each must call it equally often, whatever its rows."""

    def probe(self, model: Access) -> None:
        """Comes next, on a rank that may run the model alone."""

    def probes_ended(self) -> None: ...

    def halted(self) -> None:
        """Comes last, for a script that trainspec has stopped."""


def summarise(error: Exception) -> str:
    first_line = (str(error).strip().splitlines() or [""])[0]
    return f"{type(error).__name__}: {first_line[:160]}"
