package data

import (
	"context"
	"math"

	"github.com/trainspec/trainspec/runtime/internal/dataset/files"
	"github.com/trainspec/trainspec/runtime/internal/dataset/tokenizer"
	"github.com/trainspec/trainspec/runtime/job"
)

// Whole is every row of a job's dataset, before any is dropped, cut, mixed or held out.
type Whole struct {
	// Samples holds both sides of a pair.
	Samples []Sample
	// Headers are the texts that open an answer, such as a chat template's generation prompt.
	Headers []string
	Notes   []string
	places  []files.Place
	// IsChosen has the side of each sample that belongs to a pair.
	IsChosen map[int]bool
}

// Place names the file and row of a sample.
func (w *Whole) Place(sample int) string { return w.places[sample].String() }

// ReadWhole tokenises a job's dataset. tok may be nil, and only synthetic rows depend on vocabSize.
func ReadWhole(ctx context.Context, j *job.Job, tok *tokenizer.Tokenizer, vocabSize int, progress func(job.Event)) (*Whole, error) {
	w, tokens := &Whole{IsChosen: map[int]bool{}}, 0
	for _, part := range j.Dataset.Parts() {
		spec, unbounded := *part, *j
		spec.Concatenate, spec.LongRows, unbounded.SamplePacking = false, "", false
		l := loader{job: &unbounded, tok: tok, vocabSize: vocabSize, progress: progress}
		if spec.Format != "synthetic" {
			unbounded.SequenceLen, l.vocabSize = math.MaxInt, math.MaxInt
		}
		d := &dataset{name: "dataset"}
		if err := l.read(ctx, d, &spec, &tokens); err != nil {
			return nil, err
		}
		for i := range d.examples {
			for side := range d.examples[i].sides {
				if d.examples[i].rejected != nil {
					w.IsChosen[len(w.Samples)] = side != d.examples[i].rejected
				}
				w.Samples, w.places = append(w.Samples, side.Sample), append(w.places, side.place)
			}
		}
		w.Headers, w.Notes = append(w.Headers, answerHeader(&spec, tok)), append(w.Notes, d.notes...)
	}
	return w, nil
}

func answerHeader(spec *job.Dataset, tok *tokenizer.Tokenizer) string {
	if spec.Format == "alpaca" {
		return alpacaHeader
	}
	if tok != nil {
		if c, err := (textEncoder{spec: spec, tok: tok}).newChat(); err == nil {
			return c.plain.header
		}
	}
	return ""
}
