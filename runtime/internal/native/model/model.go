package model

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/trainspec/trainspec/runtime/internal/dataset/hub"
	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/internal/native/random"
	"github.com/trainspec/trainspec/runtime/job"
)

// Model is a job's decoder, and where its weights start.
type Model struct {
	Architecture
	Embedding *Stage
	Layers    []*Stage
	Head      *Stage
	Weights   []*Weight
	// Table and Output are the embedding's weight and the head's: the same one while they are tied.
	Table, Output *Weight
	// Notes tell of fallbacks in fetching it.
	Notes []string

	source     *job.Model
	config     object
	spelling   map[string]json.RawMessage // of the source's config
	checkpoint *checkpoint                // nil for random weights
	seed       random.Key
	lora       *job.LoRA
	adapted    []adapter
	// starting holds the values of an adapter that the job starts from.
	starting map[*Weight]tensor.Tensor
}

// Open reads a job's model, which must be closed. tokenizerSize sizes a model that has no source.
func Open(ctx context.Context, j *job.Job, tokenizerSize int, progress func(job.Event)) (*Model, error) {
	m := &Model{source: j.Model, seed: random.Seed(j.Seed).Named("weights"), lora: j.LoRA}
	var repo *hub.Repo
	var err error
	label := "the model"
	if j.Model.Source == "" {
		m.config, err = describe(j.Model, cmp.Or(j.Model.VocabSize, tokenizerSize), j.SequenceLen)
	} else if repo, err = hub.OpenModel(ctx, j.Model.Source, j.Model.Revision, progress); err == nil {
		label = repo.String() + "/config.json"
		err = cmp.Or(readJSON(ctx, repo, "config.json", &m.config), readJSON(ctx, repo, "config.json", &m.spelling))
	}
	if err != nil {
		return nil, err
	}
	if m.Architecture, err = readArchitecture(m.config); err != nil {
		vocabulary, _ := m.config["vocab_size"].(float64)
		return nil, &UnsupportedError{fmt.Errorf("%s: %w", label, err), int(vocabulary)}
	}
	if err := m.checkLength(j.SequenceLen); err != nil {
		return nil, fmt.Errorf("%s: %w", label, err)
	}
	if err := m.assemble(j); err != nil {
		return nil, err
	}
	if repo != nil && !j.Model.RandomInit {
		m.checkpoint, err = openCheckpoint(ctx, repo, m)
	}
	if err == nil {
		err = m.checkQuantised(j)
	}
	if err == nil && j.LoRA != nil && j.LoRA.Adapter != "" {
		err = m.readAdapter(ctx, j)
	}
	if err != nil {
		m.Close()
		return nil, err
	}
	if repo != nil {
		m.Notes = append(m.Notes, repo.Notes()...)
	}
	return m, nil
}

// UnsupportedError is for a config that the built-in trainer cannot follow, though another trainer may.
type UnsupportedError struct {
	error
	// Vocabulary is 0 if the config does not say.
	Vocabulary int
}

// CheckConfig says why the config.json in a directory cannot be trained, whatever the job.
func CheckConfig(ctx context.Context, dir string) error {
	repo, err := hub.OpenModel(ctx, dir, "", func(job.Event) {})
	if err != nil {
		return err
	}
	var config object
	if err := readJSON(ctx, repo, "config.json", &config); err != nil {
		return err
	}
	if _, err := readArchitecture(config); err != nil {
		return fmt.Errorf("%s/config.json: %w", repo, err)
	}
	return nil
}

func (m *Model) assemble(j *job.Job) error {
	b := &builder{Model: m, storage: StorageType(j.WeightsPrecision), sequenceLen: j.SequenceLen, adapters: planAdapters(j.LoRA), rotations: map[rotation]*Constant{}}
	b.decoder()
	if m.hasGatedMLP() && j.Layout().Sequence > 1 {
		return errors.New("gmlp layers mix positions across a whole row, so parallel.sequence cannot cut it")
	}
	if b.adapters != nil {
		return b.adapters.check(m.names)
	}
	return nil
}

func readJSON(ctx context.Context, repo *hub.Repo, name string, into any) error {
	path, err := repo.File(ctx, name)
	if err != nil {
		return err
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), into); err != nil {
		return fmt.Errorf("%s/%s is not valid: %w", repo, name, err)
	}
	return nil
}

// Close invalidates the tensors that Initial returned.
func (m *Model) Close() {
	if m.checkpoint != nil {
		m.checkpoint.close()
	}
}

// Release gives back the memory that reading the initial weights took.
func (m *Model) Release() {
	if m.checkpoint != nil {
		for _, file := range m.checkpoint.files {
			file.Release()
		}
	}
}

// Stages lists the embedding, the layers and the head.
func (m *Model) Stages() []*Stage {
	return append(append([]*Stage{m.Embedding}, m.Layers...), m.Head)
}

// Untied reports whether the config ties the head to the embedding, but this job does not.
func (m *Model) Untied() bool { return m.tied && m.Output != m.Table }

// Initial is a weight's value before training, in its stored type.
func (m *Model) Initial(w *Weight) tensor.Tensor {
	if value, ok := m.starting[w]; ok {
		return value
	}
	return m.Base(w)
}

// Base is Initial without the adapter that the job starts from.
func (m *Model) Base(w *Weight) tensor.Tensor {
	if w.GPTQ != nil {
		return w.unpackGPTQ()
	}
	if m.checkpoint != nil && !w.adapter {
		return w.join(m.checkpoint.tensors[w.origin])
	}
	return tensor.Of(w.init(m.seed.Named(w.origin), w.Shape.Size()), w.Shape.Dimensions...).As(w.Shape.DType)
}

// HasDropout reports whether training draws any random mask.
func (m *Model) HasDropout() bool {
	return max(m.embeddingDropout, m.residualDropout, m.attentionDropout) > 0 || m.lora != nil && m.lora.Dropout > 0
}

// CountParameters counts all the weights' elements, and the trainable ones.
func (m *Model) CountParameters() (all, trainable int64) {
	for _, w := range m.Weights {
		all += int64(w.Shape.Size())
		if w.Trainable {
			trainable += int64(w.Shape.Size())
		}
	}
	return all, trainable
}
