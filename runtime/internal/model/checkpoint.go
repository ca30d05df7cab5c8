package model

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/hub"
	"github.com/trainspec/trainspec/runtime/internal/tensor"
)

const weightsFile, weightsIndex = "model.safetensors", "model.safetensors.index.json"

// checkpoint is a source's weights, checked against the model.
type checkpoint struct {
	files   []*tensor.File
	tensors map[string]tensor.Tensor
}

// derivedTensor matches the masks and frequencies that older checkpoints store.
var derivedTensor = regexp.MustCompile(`\.(inv_freq|(attn|attention)\.(bias|masked_bias))$`)

func openCheckpoint(ctx context.Context, repo *hub.Repo, m *Model) (*checkpoint, error) {
	c := &checkpoint{tensors: map[string]tensor.Tensor{}}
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

// match finds each weight's tensor. A tensor left over would have been part of the
// computation, so it is refused too.
func (c *checkpoint) match(repo *hub.Repo, m *Model) error {
	type location struct {
		file *tensor.File
		name string
	}
	canonical := func(name string) string {
		return strings.Replace(strings.TrimPrefix(name, m.names.base), usualHead, m.names.head, 1)
	}
	unused := map[string]location{}
	for _, file := range c.files {
		for _, name := range file.Names() {
			if !derivedTensor.MatchString(name) {
				unused[canonical(name)] = location{file, name}
			}
		}
	}
	take := func(name string, dimensions []int) (tensor.Tensor, error) {
		at, ok := unused[canonical(name)]
		if !ok {
			return tensor.Tensor{}, fmt.Errorf("the weights of %s lack the tensor %q", repo, name)
		}
		delete(unused, canonical(name))
		t, err := at.file.Get(at.name, dimensions)
		if err == nil && !t.Shape.DType.IsFloat() {
			err = fmt.Errorf("%s: tensor %q holds integers; quantised checkpoints are not read", at.file.Path, at.name)
		}
		return t, err
	}

	table, head := m.names.embedding+".weight", m.names.head+".weight"
	if _, ok := unused[canonical(table)]; m.tied && !ok { // some tied checkpoints keep only the head
		if at, ok := unused[head]; ok {
			unused[canonical(table)] = at
		}
	}
	for _, w := range m.Weights {
		if w.adapter || w.origin != w.Name {
			continue
		}
		var err error
		if c.tensors[w.Name], err = take(w.Name, w.Shape.Dimensions); err != nil {
			return err
		}
	}
	if _, ok := unused[head]; ok {
		stored, err := take(head, c.tensors[table].Shape.Dimensions)
		if err != nil {
			return err
		}
		if !bytes.Equal(stored.Data, c.tensors[table].Data) {
			return fmt.Errorf(`%s: config.json sets "tie_word_embeddings", but %q differs from %q`, repo, head, table)
		}
	}
	if len(unused) > 0 {
		at := unused[slices.Min(slices.Collect(maps.Keys(unused)))]
		return fmt.Errorf("%s holds the tensor %q, which the model in config.json has no use for", at.file.Path, at.name)
	}
	return nil
}
