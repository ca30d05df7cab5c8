// Package metrics reads what an external trainer logs, while it runs and afterwards.
package metrics

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/trainspec/trainspec/runtime/job"
)

// Reader reads the sources of one run.
type Reader struct {
	sources []source
	// earlier has the files that were there before the run, and when each was last written.
	earlier map[string]time.Time
}

// NewReader must be called before the trainer starts, so that no earlier run's file passes for this one's.
// Each source's Path is absolute.
func NewReader(declared []job.MetricSource) (*Reader, error) {
	r := &Reader{earlier: map[string]time.Time{}}
	for _, d := range declared {
		s, err := newSource(d)
		if err != nil {
			return nil, fmt.Errorf("metrics: %w", err)
		}
		r.sources = append(r.sources, s)
		for _, path := range s.files() {
			r.earlier[path] = modified(path)
		}
	}
	return r, nil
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
	var points []point
	for _, path := range s.files() {
		if written, ok := r.earlier[path]; ok && written.Equal(modified(path)) {
			log.Notes = append(log.Notes, path+" is from before the run, and was left out")
			continue
		}
		more, err := s.readFile(path, running)
		if errors.Is(err, errCutShort) {
			log.Notes = append(log.Notes, fmt.Sprintf("%s: %v", path, err))
		} else if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		points = append(points, more...)
	}
	if err := log.add(s, points); err != nil {
		return fmt.Errorf("%s: %w", s.path, err)
	}
	return nil
}

// modified is zero for a file that is gone.
func modified(path string) time.Time {
	info, err := os.Stat(path)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}
