package external

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/trainspec/trainspec/runtime/job"
)

// command launches a trainer of the user's own.
func (r *run) command(ctx context.Context) (l launch, err error) {
	declared := r.job.Trainer
	if len(declared.Command) == 0 || len(declared.Metrics) == 0 && !declared.Observe {
		return l, errors.New("a trainer needs a command, and at least one source of metrics unless it is observed")
	}
	if _, err := os.Stat(declared.Dir); err != nil && declared.Dir != "" {
		return l, fmt.Errorf("the trainer's dir: %w", err)
	}
	l.Dir, l.Args, l.Env = declared.Dir, slices.Clone(declared.Command), map[string]string{}
	for i := range l.Args {
		if l.Args[i], err = r.expand(ctx, l.Args[i]); err != nil {
			return l, fmt.Errorf("command: %w", err)
		}
	}
	for name, value := range declared.Env {
		if l.Env[name], err = r.expand(ctx, value); err != nil {
			return l, fmt.Errorf("env: %w", err)
		}
	}
	for _, path := range declared.KeepWrites {
		if path, err = r.expand(ctx, path); err != nil {
			return l, fmt.Errorf("keep_writes: %w", err)
		}
		l.keep = append(l.keep, l.Resolve(path))
	}
	for _, source := range declared.Metrics {
		if source.Path, err = r.metricsPath(ctx, source); err != nil {
			return l, fmt.Errorf("metrics: %w", err)
		}
		source.Path = l.Resolve(source.Path)
		l.sources = append(l.sources, source)
	}
	return l, nil
}

func (r *run) metricsPath(ctx context.Context, source job.MetricSource) (string, error) {
	switch {
	case source.Path != "":
		return r.expand(ctx, source.Path)
	case source.Format == "regex":
		return r.outputPath(), nil
	case source.Format == "tensorboard" || source.Format == "trainer_state":
		return r.job.OutputDir, nil
	}
	return "", fmt.Errorf("the format %q needs a path", source.Format)
}
