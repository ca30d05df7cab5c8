"""Has transformers' Trainer and Lightning's evaluate and save within a cut epoch."""

from __future__ import annotations

import sys
from typing import Any

from .cutting import Cutter


def _interval(steps_in_epoch: int) -> int:
    """It falls inside an epoch, where resuming is hardest."""
    return max(1, steps_in_epoch - 1)


def planned_epochs(trainer: Any) -> int | None:
    """transformers' Trainer sizes its own schedule."""
    epochs = getattr(trainer, "max_epochs", None)
    return epochs if type(epochs) is int and epochs > 0 else None


def prepare_trainer(trainer: Any, cutter: Cutter) -> None:
    cutter.window = cutter.window or trainer.args.gradient_accumulation_steps

    class Hurry(sys.modules["transformers.trainer_callback"].TrainerCallback):  # type: ignore[misc,name-defined]
        def on_train_begin(self, args: Any, state: Any, control: Any, **others: Any) -> None:
            loader = others.get("train_dataloader")
            try:
                interval = _interval(-(-len(loader) // args.gradient_accumulation_steps))  # type: ignore[arg-type]
            except TypeError:  # a stream has no length
                interval = 5
            args.eval_delay = 0
            for name in ("eval_steps", "save_steps"):
                if (every := getattr(state, name, None)) and every > interval:
                    setattr(state, name, interval)
                    setattr(args, name, interval)

        def on_epoch_end(self, args: Any, state: Any, control: Any, **others: Any) -> None:
            control.should_training_stop |= cutter.has_seen_epochs()

    trainer.add_callback(Hurry())


def prepare_lightning(trainer: Any, cutter: Cutter) -> None:
    cutter.window = cutter.window or trainer.accumulate_grad_batches
    if type(trainer.val_check_interval) is int:
        trainer.val_check_interval = min(trainer.val_check_interval, 2 * cutter.window)
    trainer.check_val_every_n_epoch = trainer.check_val_every_n_epoch and 1
    # A share of three batches may be none.
    for name in ("limit_train_batches", "limit_val_batches"):
        if type(share := getattr(trainer, name)) is float and share > 0:
            setattr(trainer, name, 1.0)
    for saver in trainer.checkpoint_callbacks:
        for name, most in (("_every_n_train_steps", 2), ("_every_n_epochs", 1)):
            if getattr(saver, name, 0):
                setattr(saver, name, min(most, getattr(saver, name)))
