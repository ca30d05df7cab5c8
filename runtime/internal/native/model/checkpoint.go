package model

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/dataset/hub"
	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
)

const weightsFile, weightsIndex = "model.safetensors", "model.safetensors.index.json"

// checkpoint is a source's weights, checked against the model.
type checkpoint struct {
	files []*tensor.File
	// tensors holds each weight's, by its name.
	tensors map[string][]tensor.Tensor
}

func openCheckpoint(ctx context.Context, repo *hub.Repo, m *Model) (*checkpoint, error) {
	c := &checkpoint{tensors: map[string][]tensor.Tensor{}}
	err := c.openFiles(ctx, repo)
	if err == nil {
		err = c.match(repo, m)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *checkpoint) close() {
	for _, file := range c.files {
		file.Close()
	}
}

func (c *checkpoint) openFiles(ctx context.Context, repo *hub.Repo) error {
	names, err := shardNames(ctx, repo)
	if err != nil {
		return err
	}
	for _, name := range names {
		path, err := repo.File(ctx, name)
		if err != nil {
			return err
		}
		file, err := tensor.Open(path)
		if err != nil {
			return err
		}
		c.files = append(c.files, file)
	}
	return nil
}

func shardNames(ctx context.Context, repo *hub.Repo) ([]string, error) {
	if _, err := repo.File(ctx, weightsFile); !errors.Is(err, fs.ErrNotExist) {
		return []string{weightsFile}, err
	}
	var index struct {
		Files map[string]string `json:"weight_map"`
	}
	err := readJSON(ctx, repo, weightsIndex, &index)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s has neither %s nor %s; only safetensors weights are read, and random_init = true needs none",
			repo, weightsFile, weightsIndex)
	}
	return slices.Compact(slices.Sorted(maps.Values(index.Files))), err
}

// match finds each weight's tensors. A tensor left over would have been part of the
// computation, so it is refused too.
func (c *checkpoint) match(repo *hub.Repo, m *Model) error {
	stored := newInventory(repo.String(), m, c.files)
	table, head := m.names.embedding+".weight", m.names.head+".weight"
	if m.tied && !stored.has(table) && stored.has(head) { // some tied checkpoints keep only the head
		stored.entries[stored.key(table)] = stored.entries[stored.key(head)]
	}
	for _, w := range m.Weights {
		var err error
		switch {
		case w.adapter || w.origin != w.Name:
		case m.gptq != nil && stored.has(moduleOf(w.TensorNames()[0])+".qweight") && strings.HasSuffix(w.Name, ".weight"):
			err = m.gptq.take(stored, w, m)
		default:
			c.tensors[w.Name], err = stored.takeWeight(w, m.names.expert)
		}
		if err != nil {
			return err
		}
	}
	if stored.unused(head) {
		own, err := stored.takeFloats(head, m.Table.Shape.Dimensions)
		if err != nil {
			return err
		}
		if !bytes.Equal(own.Data, c.tensors[table][0].Data) {
			return fmt.Errorf(`%s: config.json sets "tie_word_embeddings", but %q differs from %q`, repo, head, table)
		}
	}
	return stored.checkAllTaken("the model in config.json")
}
