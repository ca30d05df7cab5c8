package audit_test

import (
	"io/fs"
	"path/filepath"
	"slices"
	"testing"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/life"
	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/reported"
	"github.com/trainspec/trainspec/runtime/job"
)

// wholeLife is a script that is carried through two epochs, in forks. Without a sandbox, each run gets a directory of its own.
type wholeLife struct {
	write   func() (dir string)
	ranks   int
	command []string
	// resume is nil unless it is started again.
	resume []string
}

func (l wholeLife) run(t testing.TB) *facts.Run {
	request := observer.Request{Epochs: 2}
	launch := func(_ string, own observer.Request, args []string, earlier *life.Outcome) (*life.Outcome, error) {
		for {
			j := &job.Job{Observation: &job.Observation{Stop: true}, Trainer: job.Trainer{Name: job.Command, Observe: true, Epochs: 2}}
			if j.Trainer.Dir = l.write(); earlier != nil {
				j.Trainer.Dir = earlier.Dir
			}
			j.OutputDir = fork(t, j.Trainer.Dir, l.ranks, own, slices.Concat(l.command, args)...)
			processes, err := record.Open(observer.RecordingDir(j.OutputDir))
			must(t, err)
			if p := lists.Find(processes, func(p *record.Process) bool { return p.Recut > 0 }); p != nil && p.Recut < 1000 {
				own.Window, request.Window = p.Recut, p.Recut
				continue
			}
			run, err := facts.New(processes, j)
			return &life.Outcome{Run: run, Dir: j.Trainer.Dir, Files: job.FileChanges{{Path: j.Trainer.Dir, Content: j.Trainer.Dir}}}, err
		}
	}
	whole, err := launch("", request, nil, nil)
	must(t, err)
	paths := []string{filepath.Join(whole.Run.Job.OutputDir, job.LogName)}
	must(t, filepath.WalkDir(whole.Dir, func(path string, _ fs.DirEntry, err error) error { paths = append(paths, path); return err }))
	numbers := reported.Read(paths)
	whole.Run.Reported = func() []reported.Number { return numbers }
	if l.resume != nil {
		whole.Run.Resume = life.Resume(whole, request, l.resume, launch)
	}
	return whole.Run
}

const (
	lifeRules    = "repeated_order eval_in_train_mode eval_overlap wrong_eval_loss saved_weights wrong_schedule "
	restoresPart = "        part.load_state_dict(saved[name])"
	epochsEnd    = "    scheduler.step()\n    evaluate()"
	stepsAgain   = "            optimizer.zero_grad()\n"
)

var (
	fromCheckpoint = []string{"--resume", life.Placeholder}
	inWindows      = []string{"default=1)", "default=5)"}
	scalesLoss     = []string{"enabled=False", "enabled=True"}
	stepsByBatch   = []string{epochsEnd, "    evaluate()", stepsAgain, stepsAgain + "            scheduler.step()\n"}
	longTrainer    = []string{
		"make_chats()]", "make_chats(203)]\nimport sys\nheld_out = [{'input_ids': [5 + i % 12] * 9, 'labels': [5 + i % 12] * 9} for i in range(60)]",
		"max_steps=8,", "num_train_epochs=30, eval_strategy='steps', eval_steps=500, per_device_eval_batch_size=1,", "save_steps=3", "save_steps=500",
		"train_dataset=rows", "train_dataset=rows, eval_dataset=held_out", train, "trainer.train(*sys.argv[1:])\ntrainer.save_model('final')",
	}
	longLightning = []string{
		"    def configure_optimizers", "    def validation_step(self, batch, index):\n        self.log('val_loss', self.training_step(batch, index))\n\n    def configure_optimizers",
		"(64, 10)), batch_size=2)", "(402, 10)), batch_size=2, shuffle=True)\nimport sys\nheld_out = torch.utils.data.DataLoader(torch.randint(24, (90, 10)), batch_size=2)",
		`"logger": False`, `"logger": lightning.pytorch.loggers.CSVLogger("logs"), "val_check_interval": 100, "callbacks": [lightning.pytorch.callbacks.ModelCheckpoint("out", every_n_train_steps=1000)]`,
		"max_steps=6", "max_epochs=30", "loader)\n", "loader, held_out, ckpt_path=(sys.argv + [None])[1])\n",
	}
	shardedSaves = []string{
		"    wrapped = nn.parallel.DistributedDataParallel(model)", "    from torch.distributed.fsdp import fully_shard\n    fully_shard(model), fully_shard(ema)\n" +
			"import torch.distributed.checkpoint as dcp\nfrom torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict",
		"    saved = torch.load(options.resume)\n    for name, part in parts.items():\n" + restoresPart,
		"    weights, moments = get_state_dict(model, optimizer)\n    saved = {'model': weights, 'moments': moments, 'scheduler': scheduler.state_dict(), 'epoch': 0, 'random': [torch.get_rng_state()]}\n" +
			"    dcp.load(saved, checkpoint_id=options.resume)\n    set_state_dict(model, optimizer, model_state_dict=weights, optim_state_dict=moments)\n    scheduler.load_state_dict(saved['scheduler'])",
		"    if RANK == 0:\n        torch.save(state | {\"epoch\": epoch, \"random\": random}, \"last.pt\")\ntorch.save(ema.state_dict(), \"final.pt\")",
		"    weights, moments = get_state_dict(model, optimizer)\n    dcp.save({'model': weights, 'moments': moments, 'scheduler': state['scheduler'], 'epoch': epoch, 'random': random[:1]}, checkpoint_id='last')\nprint('done')",
	}
)

func overEpochs(scripts []script) []script {
	return lists.Map(scripts, func(s script) script { s.overEpochs = true; return s })
}

func forgets(name string) []string {
	return []string{restoresPart, "        name == '" + name + "' or part.load_state_dict(saved[name])"}
}

// These are carried through two epochs. seen is a part of the report's header.
var rightOverEpochs = []script{
	{name: "epochs", file: "epochs.py", resume: fromCheckpoint, holds: lifeRules + stepRules + "eval_inputs_differ wrong_resume wrong_copy",
		seen: "6 steps, 2 epochs, 2 evaluations, 2 saves and the script's end; each epoch is cut from 1,667 batches to 3"},
	{name: "epochs_with_a_late_average", file: "epochs.py", holds: "eval_in_train_mode", edits: []string{
		"nn.Tanh(),", "nn.BatchNorm1d(16), nn.Tanh(),", "first_epoch = 0", "first_epoch, swa = 0, torch.optim.swa_utils.AveragedModel(model)",
		"torch.save(ema.state_dict(),", "torch.optim.swa_utils.update_bn(DataLoader(held_out, 10), swa, DEVICE)\ntorch.save(swa.state_dict(),",
	}},
	{name: "epochs_with_workers", file: "epochs.py", edits: withWorkers, holds: lifeRules, seen: "6 steps, 2 epochs"},
	{name: "epochs_in_windows", file: "epochs.py", edits: edits(inWindows, scalesLoss), resume: fromCheckpoint, holds: lifeRules + "loss_scale wrong_resume", seen: "to 12"},
	{name: "epochs_in_unnamed_windows", file: "epochs.py", edits: []string{"size = options.accumulation", "size = 5"}, holds: lifeRules + "loss_scale", seen: "to 12"},
	{name: "epochs_ddp", file: "epochs.py", ranks: 2, resume: fromCheckpoint, holds: lifeRules + "ranks_share_data wrong_resume"},
	{name: "epochs_sharded", file: "epochs.py", ranks: 2, edits: shardedSaves, resume: fromCheckpoint, holds: "wrong_resume saved_weights", seen: "/last, saved after step 3"},
	{name: "epochs_of_a_stream", file: "epochs.py", holds: "eval_in_train_mode saved_weights", seen: "cut to its first 16 batches", edits: []string{
		"loader = DataLoader(rows, 12, sampler=sampler,", "class Stream(torch.utils.data.IterableDataset):\n    def __iter__(self):\n        return (rows[i] for i in sampler)\n\n\nloader = DataLoader(Stream(), 12,",
		"min(size, len(loader) - i // size * size)", "1",
	}},
	{name: "epochs_before_a_with", file: "epochs.py", seen: "2 saves and the script's end", edits: []string{`torch.save(ema.state_dict(), "final.pt")`, "with torch.no_grad():\n    " + `torch.save(ema.state_dict(), "final.pt")`}},
	{name: "batches_taken_by_next", file: "epochs.py", seen: "no epoch was cut", edits: []string{
		"    for i, (x, y) in enumerate(loader):", "    batches = iter(loader)\n    for i in range(1000):\n        x, y = next(batches)",
	}},
	{name: "epochs_after_caching", file: "epochs.py", holds: lifeRules, edits: []string{"first_epoch = 0", "first_epoch = 0\nassert sum(len(y) for _, y in loader) == len(rows)"}},
	{name: "schedule_by_batch", file: "epochs.py", holds: "wrong_schedule", edits: edits(stepsByBatch, []string{"optimizer, options.epochs)", "optimizer, options.epochs * len(loader))"})},
	{name: "schedule_by_rows", file: "epochs.py", holds: "wrong_schedule", edits: edits(stepsByBatch, []string{"optimizer, options.epochs)", "optimizer, options.epochs * len(rows) // 12)"})},
	{name: "loss_over_the_dataset", file: "epochs.py", holds: "wrong_eval_loss", edits: []string{"total / count", "total / len(held_out)"}},
	{name: "training_rows_scored_too", file: "epochs.py", holds: "eval_overlap", edits: []string{"def evaluate()", "def evaluate(held_out=held_out)", "    evaluate()", "    evaluate(rows)\n    evaluate()"}},
	{name: "finds_its_checkpoint", file: "epochs.py", resume: []string{}, want: "note wrong_resume", says: "the random state", edits: []string{
		`"--resume")`, `"--resume", default=os.path.exists("last.pt") and "last.pt")`, `torch.set_rng_state(saved["random"][0])`, "pass",
	}},
	{name: "trainer_for_epochs", file: "trainer.py", edits: longTrainer, resume: []string{life.Placeholder}, holds: "repeated_order eval_overlap wrong_eval_loss saved_weights wrong_schedule wrong_resume",
		seen: "checkpoint-3, saved after step 3"},
	// Lightning begins an interrupted epoch's rows again, and warns of that itself.
	{name: "lightning_for_epochs", file: "lit.py", edits: longLightning, resume: []string{life.Placeholder}, want: "note loss_scale, warning wrong_resume", says: "A short window", holds: "repeated_order eval_overlap wrong_eval_loss saved_weights",
		seen: "6 steps, 2 epochs"},
	{name: "accelerate_for_epochs", file: "accelerated.py", holds: "repeated_order wrong_accumulation", seen: "2 epochs and the script's end; each epoch is cut from 101 batches to 3", edits: []string{
		"make_chats()", "make_chats(201)", "batch_size=2,", "batch_size=2, shuffle=True,", "STEPS * accelerator.num_processes", "40 * len(loader)",
		"for _, batch in zip(range(STEPS), loader, strict=False):", "def train(batch):", "    optimizer.zero_grad()\n", "    optimizer.zero_grad()\n\n\nfor _ in range(40):\n    for batch in loader:\n        train(batch)\nprint('done')\n",
	}},
}

var plantedOverEpochs = []script{
	{name: "no_set_epoch", file: "epochs.py", want: "error repeated_order", says: "set_epoch", edits: []string{"    sampler.set_epoch(epoch)\n", ""}},
	{name: "seed_for_each_rank", file: "epochs.py", ranks: 2, want: "error ranks_share_data", says: "more than one rank", edits: []string{"RANKS, RANK)", "RANKS, RANK, seed=RANK)"}},
	{name: "too_many_replicas", file: "epochs.py", ranks: 2, want: "error ranks_share_data", says: "10000 go to no rank", edits: []string{"rows, RANKS,", "rows, 4,"}},
	{name: "workers_seeded_alike", file: "epochs.py", want: "warning repeated_randomness", says: "in each epoch", edits: []string{
		"loader = DataLoader(rows,", "class Noisy(TensorDataset):\n    def __getitem__(self, i):\n        return inputs[203 + i] + torch.rand(6), classes[203 + i]\n\n\nloader = DataLoader(Noisy(*rows.tensors),",
		"num_workers=0", "num_workers=2, worker_init_fn=torch.manual_seed",
	}},
	{name: "evaluated_with_dropout", file: "epochs.py", want: "error eval_in_train_mode", says: "Dropout is on in 2", edits: []string{"    model.eval()\n", ""}},
	{name: "dropout_always_on", file: "epochs.py", want: "warning eval_in_train_mode", says: "stays on", line: "F.dropout", edits: []string{
		"torch.manual_seed(0)\n", "torch.manual_seed(0)\nnn.Dropout.forward = lambda self, x: F.dropout(x, self.p)\n",
	}},
	{name: "held_out_rows_trained", file: "epochs.py", want: "warning eval_overlap", says: "103 are also", edits: []string{"inputs[203:], classes[203:]", "inputs[100:], classes[100:]"}},
	{name: "evaluated_on_another_scale", file: "epochs.py", want: "warning eval_inputs_differ", edits: []string{"inputs[:203]", "inputs[:203] * 255"}},
	{name: "means_over_rows", file: "epochs.py", want: "error wrong_eval_loss", says: "divided by the number of rows", edits: []string{`reduction="sum"`, `reduction="mean"`}},
	{name: "last_batch_logged", file: "epochs.py", want: "error wrong_eval_loss", says: "the last batch", edits: []string{
		"total += F", "total = F", "count += ", "count = ", `print(f"validation loss: {total / count:.5f}")`, `print(f"epoch;val_loss\n0;{total / count}", file=open("log.csv", "w"), flush=True)`,
	}},
	{name: "short_window_divided", file: "epochs.py", want: "warning loss_scale", says: "A short window", edits: edits(inWindows, []string{"/ window", "/ size"})},
	{name: "short_window_carried", file: "epochs.py", want: "warning loss_scale", says: "left over", edits: edits(inWindows, []string{"/ window", "/ size", " or i + 1 == len(loader)", ""})},
	{name: "epoch_schedule_by_batch", file: "epochs.py", want: "error wrong_schedule", says: "1667 times in an epoch", edits: stepsByBatch},
	{name: "stages_by_batch", file: "epochs.py", want: "warning wrong_schedule", says: "within 20 steps", edits: edits(stepsByBatch, []string{"CosineAnnealingLR(optimizer, options.epochs)", "StepLR(optimizer, 20)"})},
	{name: "batch_schedule_by_epoch", file: "epochs.py", want: "error wrong_schedule", says: "only between epochs", edits: []string{"optimizer, options.epochs)", "optimizer, options.epochs * len(loader))"}},
	{name: "schedule_counts_micro_batches", file: "epochs.py", want: "warning wrong_schedule", says: "accumulation", edits: edits(inWindows, stepsByBatch, []string{"optimizer, options.epochs)", "optimizer, options.epochs * len(loader))"})},
	{name: "schedule_of_one_epoch", file: "epochs.py", want: "warning wrong_schedule", says: "rises again", edits: edits(stepsByBatch, []string{"optimizer, options.epochs)", "optimizer, len(loader))"})},
	{name: "scheduler_never_stepped", file: "epochs.py", want: "warning wrong_schedule", says: "has not moved", edits: stepsByBatch[:2]},
	{name: "state_without_weights", file: "epochs.py", want: "error saved_weights", says: "lacks the weights", edits: []string{`"model": model, "ema": ema, `, "", `torch.save(ema.state_dict(), "final.pt")`, "pass"}},
	{name: "untrained_copy_saved_at_the_end", file: "epochs.py", want: "error saved_weights", says: "final.pt", edits: []string{"first_epoch = 0", "first_epoch, best = 0, copy.deepcopy(model)", "save(ema", "save(best", "    if RANK == 0:", "    if epoch == 0:"}},
	{name: "saved_too_late", file: "epochs.py", want: "error saved_weights", says: "names step 3, and holds the weights of step 6", edits: []string{
		"    if RANK == 0:", "    if epoch == 0:\n        import threading\n        saver = threading.Thread(target=torch.save, args=({'global_step': 3, 'model': state['model']}, 'late.pt'))\n    else:\n        saver.start(), saver.join()\n    if RANK == 0:",
	}},
	{name: "weights_not_restored", file: "epochs.py", resume: fromCheckpoint, want: "error wrong_resume", says: "the initial values", edits: forgets("model")},
	{name: "moments_not_restored", file: "epochs.py", resume: fromCheckpoint, want: "error wrong_resume, error wrong_resume", says: "no moments", edits: forgets("optimizer")},
	{name: "schedule_not_restored", file: "epochs.py", resume: fromCheckpoint, want: "error wrong_resume", says: "the schedule", edits: forgets("scheduler")},
	{name: "average_not_restored", file: "epochs.py", resume: fromCheckpoint, want: "error wrong_resume", says: "the copy ema", edits: forgets("ema")},
	{name: "loss_scale_not_restored", file: "epochs.py", resume: fromCheckpoint, want: "warning wrong_resume", says: "the loss scale", edits: edits(scalesLoss, forgets("scaler"))},
	{name: "first_epoch_replayed", file: "epochs.py", resume: fromCheckpoint, want: "warning wrong_resume", says: "those of step 1 again", edits: []string{"set_epoch(epoch)", "set_epoch(epoch - first_epoch)"}},
	{name: "one_ranks_moments_lost", file: "epochs.py", ranks: 2, resume: fromCheckpoint, want: "error wrong_resume", says: "state of Adam", edits: edits(shardedSaves, []string{
		"optim_state_dict=moments)", "optim_state_dict=moments)\n    RANK and optimizer.state.clear()",
	})},
	{name: "trainer_skips_no_data", file: "trainer.py", resume: []string{life.Placeholder}, want: "warning wrong_resume", says: "those of step 4 again", edits: edits(longTrainer, []string{
		"accumulation_steps=2", "accumulation_steps=1, ignore_data_skip=True", "eval_strategy='steps', ", "",
	})},
}
