package tokenizer

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/trainspec/trainspec/runtime/internal/dataset/hub"
	"github.com/trainspec/trainspec/runtime/job"
)

// Bytes names the built-in tokenizer: 256 bytes, <|endoftext|>, <|im_start|> and <|im_end|>.
const Bytes = "bytes"

// recent is keyed by the files' content, so an edited file is compiled anew.
var recent, _ = lru.New[[sha256.Size]byte, *Tokenizer](4) // fails only for a size below 1

// ForModel loads a model's tokenizer. The error is fs.ErrNotExist when the model names
// no tokenizer and its source has none.
func ForModel(ctx context.Context, m *job.Model, progress func(job.Event)) (*Tokenizer, error) {
	source := cmp.Or(m.Tokenizer, m.Source, Bytes)
	f, notes, err := filesOf(ctx, source, m, progress)
	if m.Tokenizer != "" && errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New(err.Error()) // one that was asked for is not optional
	} else if err != nil {
		return nil, err
	}

	key := f.digest()
	shared, ok := recent.Get(key)
	if !ok {
		if shared, err = build(f); err != nil {
			return nil, fmt.Errorf("the tokenizer of %s: %w", source, err)
		}
		recent.Add(key, shared)
	}
	t := *shared
	t.special, t.notes = shared.SpecialTokens(), notes
	if m.PadToken != "" {
		if _, ok := t.TokenID(m.PadToken); !ok {
			return nil, fmt.Errorf("pad_token %q is not a token of %s", m.PadToken, source)
		}
		t.special[padToken] = m.PadToken
	}
	return &t, nil
}

func filesOf(ctx context.Context, source string, m *job.Model, progress func(job.Event)) (f files, notes []string, err error) {
	if source == Bytes {
		f, err = bytesFiles()
		return f, nil, err
	}
	revision := ""
	if source == m.Source {
		revision = m.Revision
	}
	repo, err := hub.OpenModel(ctx, source, revision, progress)
	if err != nil {
		return nil, nil, err
	}
	f, err = readFiles(ctx, repo)
	if source != m.Source {
		notes = repo.Notes()
	}
	return f, notes, err
}

func build(f files) (*Tokenizer, error) {
	var err error
	if vocabulary, ok := f[tiktokenFile]; ok {
		if f, err = qwenFiles(vocabulary); err != nil {
			return nil, err
		}
	}
	if f, err = asLlamaClass(f); err != nil {
		return nil, err
	}
	var def definition
	if err := f.decode(definitionFile, &def); err != nil {
		return nil, err
	}
	if def.AddedTokens, err = withConfiguredTokens(def.AddedTokens, f); err != nil {
		return nil, err
	}
	p, err := compile(&def)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", definitionFile, err)
	}
	s, err := readSettings(f, p.ids)
	if err != nil {
		return nil, err
	}
	return &Tokenizer{pipeline: p, settings: s}, nil
}
