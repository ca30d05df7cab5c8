package tokenizer

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/trainspec/trainspec/runtime/internal/hub"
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
	revision := ""
	if source == m.Source {
		revision = m.Revision
	}
	f, err := filesOf(ctx, source, revision, progress)
	if m.Tokenizer != "" && errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New(err.Error()) // one that was asked for is not optional
	} else if err != nil {
		return nil, err
	}

	key := f.digest()
	t, ok := recent.Get(key)
	if !ok {
		if t, err = build(f); err != nil {
			return nil, fmt.Errorf("the tokenizer of %s: %w", source, err)
		}
		recent.Add(key, t)
	}
	if m.PadToken == "" {
		return t, nil
	}
	if _, ok := t.TokenID(m.PadToken); !ok {
		return nil, fmt.Errorf("pad_token %q is not a token of %s", m.PadToken, source)
	}
	padded := *t
	padded.special = t.SpecialTokens()
	padded.special[padToken] = m.PadToken
	return &padded, nil
}

func filesOf(ctx context.Context, source, revision string, progress func(job.Event)) (files, error) {
	if source == Bytes {
		return bytesFiles()
	}
	repo, err := hub.OpenModel(ctx, source, revision, progress)
	if err != nil {
		return nil, err
	}
	return readFiles(ctx, repo)
}

func build(f files) (*Tokenizer, error) {
	var err error
	if vocabulary, ok := f[tiktokenFile]; ok {
		if f, err = qwenFiles(vocabulary); err != nil {
			return nil, err
		}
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
	return &Tokenizer{p, s}, nil
}
