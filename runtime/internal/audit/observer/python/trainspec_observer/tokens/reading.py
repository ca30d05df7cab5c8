"""Puts a micro-batch's ids together with the targets and weights that its gradient shows."""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from .. import graph, records, tensors
from ..catalog import Catalog
from ..forward import Lookup
from ..precision import measuring
from ..submodules import submodules
from . import packs, targets
from .heads import Head, heads_to_try
from .temperature import Thermometer

_LARGEST_VOCABULARY = 1 << 19
_POSITIONS_ON_TRIAL = 16


@dataclass(eq=False)
class Tokens:
    lookup: Lookup
    fit: targets.Fit
    # Whether the ids' first axis is time, as for a recurrent model.
    time_first: bool
    width: int
    # Whether it was read at the last hidden state, since no logits were seen.
    is_fused: bool
    # Whether one call took the ids and made the logits, so that it can be made again.
    in_one_call: bool
    layout: packs.Layout

    def as_rows(self, values: Tensor) -> Tensor:
        """Lays out anything that has one value for each id."""
        values = values.reshape(-1, self.lookup.ids.shape[-1])
        return values.T if self.time_first else values

    @functools.cached_property
    def ids(self) -> Tensor:
        return self.as_rows(self.lookup.ids).to(self.fit.targets.device)

    @property
    def supervised(self) -> Tensor:
        return self.as_rows(self.fit.targets) != targets.NO_TARGET

    def share_predicting(self, ahead: int) -> float:
        wanted = self.as_rows(self.fit.targets)[:, :-ahead]
        hits = (wanted == self.ids[:, ahead:])[wanted != targets.NO_TARGET]
        return float(hits.float().mean()) if len(hits) else 0.0

    @functools.cached_property
    def merit(self) -> tuple[bool, bool, float]:
        next_token = self.share_predicting(1)
        ahead = next_token if next_token >= 0.99 else max(next_token, 0.99 * self.share_predicting(2))
        return self.fit.share_explained() > 0.9, next_token > 0.9, ahead if ahead > 0.5 else 0

    def record(self, loss: Tensor | None) -> records.Tokens:
        fit, layout = self.fit, self.layout
        weighted = (fit.weights.nan_to_num(0) * fit.cross_entropy).sum()
        return records.Tokens(
            length=self.ids.shape[1],
            ids=self.ids,
            targets=self.as_rows(fit.targets),
            weights=self.as_rows(fit.weights),
            residuals=self.as_rows(fit.residuals),
            share_of_loss=None if loss is None else weighted / loss.to(weighted.device),
            padding=None if layout.real is None else (~layout.real).flatten().nonzero()[:, 0],
            starts=[] if layout.starts is None else layout.starts.flatten().nonzero()[:, 0],
            marked_by=layout.marked_by,
            positions_run_on=layout.positions_run_on,
            has_real_input=any(
                each.is_floating_point() and each.dim() > 1 for each in self.lookup.call.named_tensors().values()
            ),
            temperature=fit.temperature,
            policy=None,
        )


@dataclass
class Projection:
    """The head that a fused loss multiplies by, without calling it."""

    weight: Tensor
    bias: Tensor | None
    lookups: list[Lookup]
    # Whether any loss counts, and not only a cross entropy. Most hidden states lead to no tokens at all.
    takes_any_loss: bool = False
    # What the loss turns out to compute the logits in.
    dtype: torch.dtype | None = None


def find_projection(head: Head, catalog: Catalog, has_teacher: bool = False) -> Projection | None:
    """Every rank must ask, because a sharded head is gathered."""
    modules = submodules(*catalog.models)
    width = head.values.shape[-1]
    for tied in (False, True):
        for lookup in head.lookups:
            tables = [lookup.table] if lookup.table else [each for each in modules if isinstance(each, nn.Embedding)]
            for table in tables:
                shape = (table.num_embeddings, width)
                matrices = [table] if tied else (each for each in reversed(modules) if isinstance(each, nn.Linear))
                fitting, others = itertools.tee(each for each in matrices if each.weight.shape == shape)
                own = next((each for each in fitting if catalog.root_of(each) is catalog.root_of(table)), None)
                found = next(others, None) if own is None else own
                if found is not None and shape[0] <= _LARGEST_VOCABULARY and found.weight.is_floating_point():
                    bias = getattr(found, "bias", None)
                    is_own = own is not None and not tied and shape[0] != width
                    bias = None if bias is None else whole(bias)
                    return Projection(whole(found.weight), bias, [lookup], has_teacher and is_own)
    return None


def whole(tensor: Tensor) -> Tensor:
    """Every rank of a DTensor must ask."""
    return tensor.detach().full_tensor() if tensors.is_distributed(tensor) else tensor.detach()


def read(head: Head, projection: Projection | None, gradient: Tensor, thermometer: Thermometer) -> Tokens | None:
    """It is None for a hidden state that no cross entropy follows."""
    gradient = gradient.reshape(head.values.shape).flatten(0, -2)
    fit = (
        _fit_hidden(head, projection, gradient, thermometer) if projection else _fit_logits(head, gradient, thermometer)
    )
    if fit is None:
        return None
    readings = [
        Tokens(
            lookup, fit, time_first, head.values.shape[-1], bool(projection), lookup.call is head.call, packs.Layout()
        )
        for lookup in (projection or head).lookups
        for time_first in (False, True)[: lookup.ids.dim()]
    ]
    tokens = readings[0] if readings[0].merit[2] == 1 else max(readings, key=lambda each: each.merit)
    # Of several arguments with one name, that of the call which took the tokens counts.
    named = dict(head.call.first_inputs)
    for call in (*(each.call for each in head.all_lookups), head.call, tokens.lookup.call):
        named |= call.named_tensors()
    positions = [each.ids.to(gradient.device) for each in head.all_lookups if each.table is not tokens.lookup.table]
    tokens.layout = packs.find(tokens.ids, named, positions, tokens.as_rows)
    return tokens


def read_from_loss(loss: Tensor, found: graph.Graph, catalog: Catalog) -> Tokens | None:
    """Reads tokens outside a backward pass, by differentiating only as far as the logits."""
    for node, slot, head in heads_to_try(found):
        (gradient,) = torch.autograd.grad(loss, [torch.autograd.graph.GradientEdge(node, slot)], retain_graph=True)
        with measuring():
            projection = None if head.is_logits else find_projection(head, catalog)
            if head.is_logits or projection:
                tokens = read(head, projection, gradient, Thermometer())
                if tokens is not None and tokens.merit[0]:
                    return tokens
    return None


def logits_at(head: Head, projection: Projection | None, positions: Tensor) -> Tensor:
    values = head.values.flatten(0, -2)[positions]
    if projection is None:
        return values
    dtype = projection.dtype or projection.weight.dtype
    weight, bias = projection.weight.to(dtype), None if projection.bias is None else projection.bias.to(dtype)
    return nn.functional.linear(values.to(weight), weight, bias)


def _trial(gradient: Tensor) -> Tensor:
    """A few of the positions that have a gradient, from all over the batch."""
    trained = (gradient.amax(1).ne(0) | gradient.amin(1).ne(0)).nonzero()[:, 0]
    return trained[:: max(1, len(trained) // _POSITIONS_ON_TRIAL)][:_POSITIONS_ON_TRIAL]


def _rounding(head: Head) -> float:
    return 0.02 if head.autocast or targets.is_half(head.values) else 2e-3


def _fit_logits(head: Head, gradient: Tensor, thermometer: Thermometer) -> targets.Fit:
    logits = head.values.flatten(0, -2)
    fit = targets.from_logits(logits, gradient, thermometer.latest)
    if thermometer.hint is None and fit.typical_residual() <= _rounding(head):
        return fit
    trial = _trial(gradient)
    temperature = thermometer.measure(
        lambda each: targets.from_logits(logits[trial], gradient[trial], each).typical_residual(), _rounding(head)
    )
    return fit if temperature == fit.temperature else targets.from_logits(logits, gradient, temperature)


def _fit_hidden(head: Head, projection: Projection, gradient: Tensor, thermometer: Thermometer) -> targets.Fit | None:
    device = projection.weight.device
    hidden, gradient = head.values.flatten(0, -2).to(device), gradient.to(device)
    guesses = projection.lookups[0].ids.flatten().roll(-1).to(device, torch.int64)

    @functools.cache
    def fit(rows: Tensor | None, dtype: torch.dtype, temperature: float) -> targets.Fit:
        some = slice(None) if rows is None else rows
        weight, bias = projection.weight, projection.bias
        return targets.from_hidden(hidden[some], gradient[some], weight, bias, guesses[some], dtype, temperature)

    # A few positions show whether all of them are worth their products with the head.
    trial = _trial(gradient)
    # They also show whether the loss follows autocast. Rounding large logits, such as GPT-2's, changes their softmax.
    dtypes = dict.fromkeys([projection.weight.dtype, *head.autocast.values()])
    projection.dtype = best = min(dtypes, key=lambda each: float(fit(trial, each, thermometer.latest).residuals.sum()))
    temperature = thermometer.latest
    # An encoder's hidden state is nothing like a cross entropy's at any temperature.
    if fit(trial, best, temperature).typical_residual() < 0.7:
        temperature = thermometer.measure(lambda each: fit(trial, best, each).typical_residual(), _rounding(head))
    is_explained = fit(trial, best, temperature).share_explained() > 0.5
    return fit(None, best, temperature) if is_explained or projection.takes_any_loss else None
