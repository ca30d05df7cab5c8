package external

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
)

// The names of placeholders.
const (
	outputDir   = "output_dir"
	port        = "port"
	jobFile     = "file"
	modelDir    = "model_dir"
	adapterDir  = "adapter_dir"
	datasetPath = "dataset_path"
	batchesFile = "batches_file"
)

var errStrayNUL = errors.New("the text holds a NUL character that marks no value of job")

// expand replaces each placeholder, as job.Trainer describes them, with its value.
func (r *run) expand(ctx context.Context, text string) (_ string, err error) {
	pieces := strings.Split(text, "\x00")
	if len(pieces)%2 == 0 {
		return "", errStrayNUL
	}
	for i := 1; i < len(pieces); i += 2 {
		if pieces[i], err = r.value(ctx, pieces[i]); err != nil {
			return "", err
		}
	}
	return strings.Join(pieces, ""), nil
}

// value makes what a placeholder stands for, the first time that it is asked for.
func (r *run) value(ctx context.Context, name string) (string, error) {
	if value, ok := r.values[name]; ok {
		return value, nil
	}
	value, err := r.makeValue(ctx, name)
	if err == nil {
		r.values[name] = value
	}
	return value, err
}

func (r *run) makeValue(ctx context.Context, name string) (string, error) {
	switch name {
	case outputDir:
		return r.job.OutputDir, nil
	case port:
		return freePort()
	case jobFile:
		return r.writeJob()
	case modelDir:
		return r.writeModel(ctx)
	case adapterDir:
		return r.writeAdapter(ctx)
	case datasetPath:
		return r.writeRows(ctx, "dataset.jsonl", r.job.Dataset)
	case batchesFile:
		return r.writeBatches(ctx)
	}
	return "", errStrayNUL
}

func freePort() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", fmt.Errorf("finding a free port: %w", err)
	}
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), nil
}
