"""Puts the watcher between a script and PyTorch. Every wrapper passes its arguments and its result on untouched."""

from __future__ import annotations

import atexit
import functools
import gc
import importlib
import inspect
import multiprocessing.util
import os
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from types import ModuleType
from typing import Any

import torch
import torch.func
from torch import nn

from . import adapters, functional, request, stopping, tensors, versions
from .collectors import origins, randomness, schedule
from .epochs import libraries
from .routine import passed_over
from .script import Clipping, Collector, Script
from .sharding.mesh import ranks_along
from .watcher import Watcher
from .windows import guard
from .windows.lookout import Lookout, ignored_calls

Function = Callable[..., Any]

_watcher = Lookout() if request.EVERY else Watcher(Script(), request.STOP_AFTER)
_eval_frame = torch._C._dynamo.eval_frame
_FAKE = torch._C._TorchDispatchModeKey.FAKE


def install() -> None:
    _wrap(nn.Module, "__call__", _call, _is_ignored)
    _wrap(torch.autograd, "backward", _backward)
    _wrap(torch.autograd, "grad", _grad)
    _wrap(nn.Module, "eval", _eval)
    _wrap(torch, "compile", _compile)
    _wrap(torch.func, "grad", _func_grad)
    _wrap(torch.func, "grad_and_value", _func_grad)
    _wrap(versions.GradScaler, "scale", _scale)
    _wrap(versions.GradScaler, "step", _scaled_step)
    for name in ("clip_grad_norm_", "clip_grads_with_norm_", "clip_grad_value_"):
        for home in (nn.utils, nn.utils.clip_grad):
            _wrap(home, name, functools.partial(_clip, name == "clip_grad_value_"))
    loading = torch.utils.data.dataloader._BaseDataLoaderIter
    _wrap(torch.utils.data.DataLoader, "__len__", _loader_length)
    _wrap(torch.utils.data.DataLoader, "__init__", functools.partial(origins.making, "loader"))
    _wrap(torch.optim.Optimizer, "__init__", functools.partial(origins.making, "optimizer"))
    _wrap(torch.optim.lr_scheduler.LRScheduler, "__init__", functools.partial(origins.making, "scheduler"))
    _wrap(loading, "__next__", _next_batch)
    _wrap(loading, "_next_index", _next_indices)
    _wrap(torch.utils.data._utils.fetch._MapDatasetFetcher, "fetch", randomness.fetch)
    _wrap(torch, "save", _save)
    _wrap(torch, "load", _load)
    _wrap(torch.optim.Optimizer, "load_state_dict", _load_state)
    _wrap(nn.Module, "load_state_dict", _load_state)
    _wrap(torch.distributed, "destroy_process_group", _destroy_process_group)
    if request.EVERY:
        install_in_real_run()
    optimizers = importlib.import_module("torch.optim.optimizer")
    optimizers.register_optimizer_step_pre_hook(_before_step)
    optimizers.register_optimizer_step_post_hook(_after_step)
    atexit.register(_finish)
    os.register_at_fork(after_in_child=start_anew)
    # A forked process of multiprocessing runs no atexit.
    multiprocessing.util.register_after_fork(
        _finish, lambda finish: multiprocessing.util.Finalize(None, finish, (), {}, 0)
    )


def install_in_real_run() -> None:
    _wrap(gc, "collect", _free)
    _wrap(torch.cuda, "empty_cache", _free)
    _wrap(nn.Module, "register_parameter", _add_weight)


def install_in_accelerate(module: ModuleType) -> None:
    _wrap(module.Accelerator, "clip_grad_norm_", _clip_if_any)


def install_in_safetensors(module: ModuleType) -> None:
    _wrap(module, "save_file", _save_file)


def install_in_trainer(module: ModuleType) -> None:
    _wrap(module.Trainer, "train", functools.partial(_train, libraries.prepare_trainer))


def install_in_lightning(module: ModuleType) -> None:
    _wrap(module.Trainer, "fit", functools.partial(_train, libraries.prepare_lightning))


def install_in_sharded_saver(module: ModuleType) -> None:
    _wrap(module, "_save_state_dict", _save_shards)


def install_in_fsdp1(module: ModuleType) -> None:
    _wrap(module.FullyShardedDataParallel, "clip_grad_norm_", functools.partial(_clip, False))


def install_in_deepspeed(module: ModuleType) -> None:
    _wrap(module.DeepSpeedEngine, "backward", _backward_in_deepspeed)


def install_in_zero(module: ModuleType) -> None:
    for name in ("DeepSpeedZeroOptimizer", "DeepSpeedZeroOptimizer_Stage3"):
        if getattr(getattr(module, name, None), "__module__", "") == module.__name__:
            _wrap(getattr(module, name), "unscale_and_clip_grads", _clip_in_deepspeed)


def install_in_pipelining(module: ModuleType) -> None:
    for schedule_class in (module.PipelineScheduleSingle, module.PipelineScheduleMulti):
        _wrap(schedule_class, "step", _schedule_step)
    _wrap(module._PipelineSchedule, "_compute_loss", _loss_of_chunk)
    _wrap(module._PipelineStageBase, "backward_weight_one_chunk", _weights_of_chunk)
    for name in ("forward_one_chunk", "backward_one_chunk", "backward_weight_one_chunk"):
        _wrap(module._PipelineStageBase, name, _chunk)


def install_in_dtensor(module: ModuleType) -> None:
    module.DTensor.from_local = staticmethod(_wrapped(module.DTensor.from_local, _from_local))


def install_in_context_parallel(module: ModuleType) -> None:
    _wrap(module, "_context_parallel_buffers", _split_context)


def install_in_timm(module: ModuleType) -> None:
    _wrap(module.Scheduler, "update_groups", schedule.timm_steps)


def _wrap(owner: Any, name: str, wrapper: Function, ignores: Callable[[Any], bool] | None = None) -> None:
    if hasattr(owner, name):
        setattr(owner, name, _wrapped(getattr(owner, name), wrapper, ignores))


def _wrapped(original: Function, wrapper: Function, ignores: Callable[[Any], bool] | None = None) -> Function:
    """wrapper is given the original first. Only that runs under torch.compile, or if its first argument is ignored."""

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        if versions.is_compiling() or ignores and ignores(args[0]):
            return original(*args, **kwargs)
        return _outside_compiler(wrapper, original, args, kwargs)

    _never_compile(wrapped)
    return wrapped


def _outside_compiler(wrapper: Function, original: Function, args: Any, kwargs: Any) -> Any:
    """A compiled function that breaks its graph calls us with the compiler still switched on."""
    compiler = _eval_frame.set_eval_frame(None)
    try:
        if torch._C._are_functorch_transforms_active() or torch._C._is_tracing() or _is_rehearsing():
            wrapper = _unwatched
        if compiler is not None:
            original = functools.partial(_inside_compiler, compiler, original)
        return guard.call(wrapper, original, *args, **kwargs) if request.EVERY else wrapper(original, *args, **kwargs)
    finally:
        _eval_frame.set_eval_frame(compiler)


def _inside_compiler(compiler: Any, original: Function, /, *args: Any, **kwargs: Any) -> Any:
    _eval_frame.set_eval_frame(compiler)
    try:
        return original(*args, **kwargs)
    finally:
        _eval_frame.set_eval_frame(None)


def _never_compile(function: Function) -> None:
    """As torch._dynamo.skip, whose import takes seconds."""
    if hasattr(_eval_frame, "skip_code"):
        _eval_frame.skip_code(function.__code__)
    else:
        skip, default = _eval_frame._FrameAction.SKIP, _eval_frame._FrameAction.DEFAULT
        _eval_frame.set_code_exec_strategy(function.__code__, _eval_frame._FrameExecStrategy(skip, default))


def _is_ignored(module: nn.Module) -> bool:
    return torch.is_grad_enabled() in ignored_calls or id(module) in passed_over


_never_compile(_outside_compiler)
_never_compile(_is_ignored)


def _is_rehearsing() -> bool:
    """A compiler runs code on fake tensors, and a CUDA graph records it without running it."""
    is_fake = torch._C._len_torch_dispatch_stack() and torch._C._get_dispatch_mode(_FAKE) is not None
    return bool(is_fake or torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())


def _unwatched(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    return original(*args, **kwargs)


def _call(original: Function, module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
    return _watcher.call(original, module, args, kwargs)


def _backward(original: Function, /, *args: Any, **kwargs: Any) -> None:
    named = dict(zip(("tensors", "grad_tensors", "retain_graph", "create_graph"), args)) | kwargs
    retained = bool(named.get("retain_graph") or named.get("create_graph"))
    _watcher.backward(lambda: original(*args, **kwargs), named.get("tensors"), retained)


def _grad(original: Function, /, outputs: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
    inputs = tuple(inputs) if isinstance(inputs, Iterator) else inputs
    named = dict(zip(("grad_outputs", "retain_graph", "create_graph"), args)) | kwargs
    run = functools.partial(original, outputs, inputs, *args, **kwargs)
    # A gradient that is itself differentiated is a part of the forward pass.
    if named.get("create_graph") or named.get("is_grads_batched") or isinstance(inputs, Mapping):
        return run()
    listed = list(inputs) if isinstance(inputs, Collection) and not isinstance(inputs, torch.Tensor) else [inputs]
    return _watcher.grad(run, outputs, listed, bool(named.get("retain_graph")))


def _func_grad(original: Function, /, func: Function, *args: Any, **kwargs: Any) -> Function:
    def in_view(transformed: Function, /, *call_args: Any, **call_kwargs: Any) -> Any:
        if _watcher.script.forward.call is None and not request.EVERY:
            functional.differentiate_in_view(func, call_args, call_kwargs, _watcher.script.catalog)
        return transformed(*call_args, **call_kwargs)

    return _wrapped(original(func, *args, **kwargs), in_view)


def _compile(original: Function, /, model: Any = None, **options: Any) -> Any:
    compiled = original(model, **options)
    if not inspect.isroutine(model) or not inspect.isfunction(compiled):
        return compiled

    def call(run: Function, /, *args: Any, **kwargs: Any) -> Any:
        if _watcher.script.is_uncompiled:
            try:
                return model(*args, **kwargs)
            except Exception:  # it ran under the compiler, so that is our doing and not the script's fault
                _watcher.stop()
                raise
        with stopping.our_own_work():
            _watcher.compiled_function(compiled, args, kwargs)
        return run(*args, **kwargs)

    return _wrapped(compiled, call)


def _eval(original: Function, module: nn.Module, /) -> Any:
    _watcher.tell(Collector.set_to_eval_mode, module)
    return original(module)


def _scale(original: Function, scaler: Any, /, *args: Any, **kwargs: Any) -> Any:
    scaled = original(scaler, *args, **kwargs)
    if scaler.is_enabled() and _watcher.is_recording():
        _watcher.loss_scale = scaler.get_scale()
    return scaled


def _scaled_step(original: Function, scaler: Any, /, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
    seen = _watcher.steps_seen
    result = original(scaler, optimizer, *args, **kwargs)
    if scaler.is_enabled() and _watcher.steps_seen == seen:
        with stopping.our_own_work():
            _watcher.skipped_step(schedule.innermost(optimizer))
    return result


def _clip(by_value: bool, original: Function, /, *args: Any, **kwargs: Any) -> Any:
    limit = kwargs.get("max_norm", args[1] if len(args) > 1 else None)
    return _watcher.clip(lambda: original(*args, **kwargs), Clipping(by_value, limit))


def _clip_in_deepspeed(original: Function, optimizer: Any, /, *args: Any, **kwargs: Any) -> Any:
    clipping = Clipping(loss_scale=float(optimizer.loss_scale))
    return _watcher.clip(lambda: original(optimizer, *args, **kwargs), clipping)


def _backward_in_deepspeed(original: Function, engine: Any, /, *args: Any, **kwargs: Any) -> Any:
    if (scale := getattr(engine.optimizer, "loss_scale", 1)) != 1:
        _watcher.loss_scale = float(scale)
    return original(engine, *args, **kwargs)


def _schedule_step(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    _watcher.schedule_begins(args[0])
    return original(*args, **kwargs)


def _chunk(original: Function, stage: Any, micro_batch: int, /, *args: Any, **kwargs: Any) -> Any:
    with _watcher.script.pipeline.working_on(stage, micro_batch):
        return original(stage, micro_batch, *args, **kwargs)


def _loss_of_chunk(original: Function, owner: Any, output: Any, /, *args: Any, **kwargs: Any) -> Any:
    if request.PROBES:
        _watcher.script.pipeline.loss_of = lambda given: original(owner, given, *args, **kwargs)
    return original(owner, output, *args, **kwargs)


def _weights_of_chunk(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    return _watcher.backward(lambda: original(*args, **kwargs), None, retained=False)


def _from_local(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    made, script = original(*args, **kwargs), _watcher.script
    if script.forward.call is not None and script.catalog.mesh.splits_rows is None:
        script.catalog.mesh.splits_rows = any(each.is_shard(0) for each in made.placements)
    return made


def _split_context(original: Function, /, mesh: Any, buffers: Any, *args: Any, **kwargs: Any) -> Any:
    with stopping.our_own_work():
        _watcher.context_is_split(ranks_along(mesh, [0]), tensors.within(buffers))
    return original(mesh, buffers, *args, **kwargs)


def _clip_if_any(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Accelerate does not call PyTorch's clipping when it is given no gradient."""
    norm = original(*args, **kwargs)
    has_none = _watcher.is_recording() and type(norm) is torch.Tensor and norm == 0
    return _watcher.clip(lambda: norm, Clipping()) if has_none else norm


def _next_batch(original: Function, iterator: Any, /) -> Any:
    return _watcher.next_batch(lambda: original(iterator), iterator)


def _next_indices(original: Function, iterator: Any, /) -> Any:
    indices = original(iterator)
    with stopping.our_own_work():
        _watcher.indices_drawn(iterator, indices)
    return indices


def _loader_length(original: Function, loader: Any, /) -> int:
    skipped = getattr(loader.batch_sampler, "skip_batches", 0)
    whole = original(loader)
    return int(min(whole, max(0, _watcher.cutter.length(whole + skipped) - skipped)))


def _train(prepare: Function, original: Function, trainer: Any, /, *args: Any, **kwargs: Any) -> Any:
    with stopping.our_own_work():
        _watcher.script.planned_epochs = libraries.planned_epochs(trainer)
        if request.CUTS_EPOCHS:
            prepare(trainer, _watcher.cutter)
    result = original(trainer, *args, **kwargs)
    _watcher.release()
    return result


def _free(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    _watcher.script_frees_memory()
    return original(*args, **kwargs)


def _add_weight(original: Function, module: nn.Module, /, name: str, param: Any) -> None:
    # The script is building a model, and may have tried to free another.
    if name not in vars(module).get("_parameters", ()) and _watcher.release():
        gc.collect()
    original(module, name, param)


def _save_shards(original: Function, /, state_dict: Any, storage_writer: Any, *args: Any, **kwargs: Any) -> Any:
    content = _watcher.saving(state_dict, os.path.join(getattr(storage_writer, "path", ""), ".metadata"))
    return original(content, storage_writer, *args, **kwargs)


def _save(original: Function, /, obj: Any, f: Any, *args: Any, **kwargs: Any) -> Any:
    return original(_watcher.saving(obj, f), f, *args, **kwargs)


def _save_file(original: Function, /, tensors: Any, filename: Any, *args: Any, **kwargs: Any) -> Any:
    return original(_watcher.saving(tensors, filename), filename, *args, **kwargs)


def _load(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    content = original(*args, **kwargs)
    _watcher.tell(Collector.loading, content, None)
    return content


def file_opened(path: str) -> None:
    _watcher.tell(Collector.file_opened, path)


def _load_state(original: Function, into: Any, /, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
    _watcher.tell(Collector.loading, state_dict, into)
    return original(into, state_dict, *args, **kwargs)


def _destroy_process_group(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    # A sharded model cannot be called once its ranks have parted.
    if (
        not any((*args, *kwargs.values()))
        and not request.EVERY
        and _watcher.script.catalog.has_spread_weights
        and sys.exc_info()[0] is None
    ):
        _finish()
    return original(*args, **kwargs)


@torch._disable_dynamo
def _before_step(optimizer: Any, args: Any, kwargs: Any) -> Any:
    with stopping.our_own_work():
        if _is_a_step(optimizer):
            return _watcher.before_step(optimizer, args, kwargs)


@torch._disable_dynamo
def _after_step(optimizer: Any, args: Any, kwargs: Any) -> None:
    with stopping.our_own_work():
        if _is_a_step(optimizer):
            _watcher.after_step(optimizer)


def _is_a_step(optimizer: Any) -> bool:
    return not _is_rehearsing() and not guard.has_given_up and not adapters.only_steps_others(optimizer)


def _finish() -> None:
    if request.EVERY or not hasattr(sys, "last_value") or _watcher.cutter.has_left_loop:
        with stopping.our_own_work():
            _watcher.finish()


def start_anew() -> None:
    global _watcher
    _watcher = Lookout() if request.EVERY else Watcher(Script(), request.STOP_AFTER)
