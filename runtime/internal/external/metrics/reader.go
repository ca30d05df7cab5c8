// Package metrics reads what an external trainer logs, while it runs and afterwards.
package metrics

import (
	"errors"
	"fmt"

	"github.com/trainspec/trainspec/runtime/job"
)

// Reader reads the sources of one run.
type Reader struct {
	sources []source
	earlier map[string]earlierFile
	// heldBack is nil unless the trainer wrote in a sandbox.
	heldBack *job.HeldBack
}

// NewReader must be called before the trainer starts, so that no earlier run's file passes for this one's.
// Each source's Path is absolute. The reader must be closed.
func NewReader(declared []job.MetricSource) (*Reader, error) {
	r := &Reader{earlier: map[string]earlierFile{}}
	for _, d := range declared {
		s, err := newSource(d)
		if err != nil {
			return nil, fmt.Errorf("metrics: %w", err)
		}
		r.sources = append(r.sources, s)
	}
	for _, s := range r.sources {
		for _, path := range s.files() {
			if earlier, ok := rememberFile(path); ok {
				r.earlier[path].release()
				r.earlier[path] = earlier
			}
		}
	}
	return r, nil
}

// Close lets go of the earlier files.
func (r *Reader) Close() {
	for _, earlier := range r.earlier {
		earlier.release()
	}
	r.earlier = nil
}

// Read returns all that has been logged so far.
func (r *Reader) Read(running bool) (Log, error) {
	log := Log{Tags: map[string]Series{}, Results: map[string]Series{}}
	for _, s := range r.sources {
		if err := r.readSource(&log, s, running); err != nil {
			return Log{}, err
		}
	}
	return log, nil
}

func (r *Reader) readSource(log *Log, s source, running bool) error {
	t := newTable(s)
	for _, path := range r.files(s) {
		name, kept := r.copiedFrom(path)
		if earlier, ok := r.earlier[path]; ok {
			var stale bool
			if kept, stale = earlier.keptBytes(path); stale {
				log.Notes = append(log.Notes, path+" is from before the run, and was left out")
				continue
			}
		}
		if kept > 0 {
			log.Notes = append(log.Notes, "what "+name+" held before the run was left out")
		}
		if err := t.readFile(path, kept, running); errors.Is(err, errCutShort) {
			log.Notes = append(log.Notes, fmt.Sprintf("%s: %v", path, err))
		} else if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	if err := log.add(t); err != nil {
		return fmt.Errorf("%s: %w", s.path, err)
	}
	return nil
}
