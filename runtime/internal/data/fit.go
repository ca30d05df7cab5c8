package data

import (
	"fmt"

	"github.com/trainspec/trainspec/runtime/job"
)

// minSampleLen is one token to predict from, and one to predict.
const minSampleLen = 2

// dataset is samples that fit sequence_len, and an account of those that did not.
type dataset struct {
	samples                      []Sample
	tooLong, tooShort, truncated int
	notes                        []string
}

// fit brings samples to at most length tokens, as spec's concatenate and long_rows ask.
func fit(samples []Sample, spec *job.Dataset, length int) (dataset, error) {
	var d dataset
	var err error
	if spec.Concatenate {
		err = d.cutWindows(samples, length)
	} else {
		err = d.keepFitting(samples, length, spec.LongRows == "truncate")
	}
	unsupervised := 0
	for _, s := range d.samples {
		if s.Labels[0] = Ignore; s.Targets() == 0 {
			unsupervised++
		}
	}
	d.noteRows(unsupervised, "found no supervised token in %s")
	return d, err
}

func (d *dataset) keepFitting(samples []Sample, length int, truncate bool) error {
	for _, s := range samples {
		switch {
		case len(s.IDs) < minSampleLen:
			d.tooShort++
			continue
		case len(s.IDs) > length && !truncate:
			d.tooLong++
			continue
		case len(s.IDs) > length:
			d.truncated++
			s.IDs, s.Labels = s.IDs[:length], s.Labels[:length]
		}
		d.samples = append(d.samples, s)
	}
	d.noteRows(d.tooLong, "dropped %s longer than sequence_len (%d)", length)
	d.noteRows(d.tooShort, "dropped %s of fewer than %d tokens", minSampleLen)
	d.noteRows(d.truncated, "truncated %s to sequence_len (%d)", length)
	switch {
	case len(d.samples) > 0:
		return nil
	case d.tooLong > 0:
		return fmt.Errorf(`no row is left after dropping %s longer than sequence_len (%d); raise it, or set long_rows = "truncate"`,
			countRows(d.tooLong), length)
	}
	return fmt.Errorf("every row is empty or has fewer than %d tokens", minSampleLen)
}

// cutWindows joins the samples and cuts them into full windows.
func (d *dataset) cutWindows(samples []Sample, length int) error {
	var rest Sample
	for _, s := range samples {
		rest.IDs, rest.Labels = append(rest.IDs, s.IDs...), append(rest.Labels, s.Labels...)
	}
	for len(rest.IDs) >= length {
		d.samples = append(d.samples, Sample{IDs: rest.IDs[:length:length], Labels: rest.Labels[:length:length], Index: len(d.samples)})
		rest.IDs, rest.Labels = rest.IDs[length:], rest.Labels[length:]
	}
	if len(d.samples) == 0 {
		return fmt.Errorf("its %d tokens do not fill one window of sequence_len (%d)", len(rest.IDs), length)
	}
	if len(rest.IDs) > 0 {
		d.notes = append(d.notes, fmt.Sprintf("left out the last window, which had %d of %d tokens", len(rest.IDs), length))
	}
	return nil
}

// noteRows adds a note about n rows, if there are any. The format's first verb takes the count.
func (d *dataset) noteRows(n int, format string, args ...any) {
	if n > 0 {
		d.notes = append(d.notes, fmt.Sprintf(format, append([]any{countRows(n)}, args...)...))
	}
}

func countRows(n int) string {
	if n == 1 {
		return "1 row"
	}
	return fmt.Sprintf("%d rows", n)
}
