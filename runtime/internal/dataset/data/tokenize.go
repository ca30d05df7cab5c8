package data

import (
	"cmp"
	"runtime"
	"slices"
	"sync"

	"github.com/trainspec/trainspec/runtime/internal/dataset/files"
)

// tokenizing turns one dataset's rows into examples.
type tokenizing struct {
	loader
	encode  format
	columns *columns
	tokens  *int

	examples        []example
	unread, remarks []string // each once
}

// outcome is what became of a row.
type outcome struct {
	example
	unread []string
	err    error
}

// run works in batches, so that only one batch of text is in memory at a time.
func (t *tokenizing) run(rows files.Records) error {
	var batch []files.Record
	bytes := 0
	for r, err := range rows {
		if err != nil {
			return cmp.Or(t.addBatch(batch), err) // the earliest row's error
		}
		if batch, bytes = append(batch, r), bytes+r.Bytes; len(batch) == batchRows || bytes >= batchBytes {
			if err := t.addBatch(batch); err != nil {
				return err
			}
			batch, bytes = batch[:0], 0
		}
	}
	return t.addBatch(batch)
}

func (t *tokenizing) addBatch(batch []files.Record) error {
	outcomes, workers := make([]outcome, len(batch)), runtime.GOMAXPROCS(0)
	var wg sync.WaitGroup
	for worker := range workers {
		wg.Go(func() {
			for i := worker; i < len(batch); i += workers {
				o := &outcomes[i]
				if o.example, o.unread, o.err = t.tokenizeRow(batch[i]); o.err != nil {
					return
				}
			}
		})
	}
	wg.Wait()
	for i, o := range outcomes {
		if o.err != nil {
			return batch[i].Wrap(o.err)
		}
		t.unread, t.remarks, o.remarks = addNew(t.unread, o.unread), addNew(t.remarks, o.remarks), nil
		o.number(len(t.examples))
		t.examples = append(t.examples, o.example)
		for side := range o.sides {
			*t.tokens += len(side.IDs)
		}
	}
	if *t.tokens > maxTokens || len(t.examples) > maxRows {
		return errTooLarge
	}
	return nil
}

func addNew(known, some []string) []string {
	for _, text := range some {
		if len(known) < maxNamesShown && !slices.Contains(known, text) {
			known = append(known, text)
		}
	}
	return known
}

func (t *tokenizing) tokenizeRow(r files.Record) (e example, unread []string, err error) {
	decoded, err := r.Decode()
	if err != nil {
		return e, nil, err
	}
	mapped, displaced := t.columns.apply(decoded)
	row := fieldsOf(mapped)
	if err := refuseOtherTasks(row, t.columns.spec.Format); err != nil {
		return e, nil, err
	}
	if e, err = t.encode(row); err != nil {
		return e, nil, t.columns.explain(err, decoded)
	}
	for side := range e.sides {
		if err := t.checkTokens(side); err != nil {
			return e, nil, err
		}
		side.place = r.Place
		*side = side.compact()
	}
	unread, err = t.columns.unread(row)
	return e, append(unread, displaced...), err
}
