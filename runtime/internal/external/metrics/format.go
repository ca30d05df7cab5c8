package metrics

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"regexp"

	"golang.org/x/text/encoding/unicode"

	"github.com/trainspec/trainspec/runtime/internal/tensorboard"
	"github.com/trainspec/trainspec/runtime/job"
)

const maxFileBytes = 256 << 20

// format is one way of logging.
type format struct {
	read func(content []byte, s source) ([]point, error)
	// search finds the files in a directory. It is nil if the path must be a file.
	search func(dir string) []string
	binary bool
	// byLine formats show nothing by which to tell a half-written number from a whole one.
	byLine bool
}

var formats = map[string]format{
	"tensorboard":   {read: readEvents, search: eventFiles, binary: true},
	"trainer_state": {read: readTrainerState, search: latestTrainerState},
	"json":          {read: readJSON},
	"jsonl":         {read: readJSONLines},
	"csv":           {read: readCSV, byLine: true},
	"regex":         {read: readMatches, byLine: true},
}

// source is a job.MetricSource, checked.
type source struct {
	format
	path     string
	keys     map[string]string
	stepTags []string
	pattern  *regexp.Regexp
}

func newSource(declared job.MetricSource) (source, error) {
	f, ok := formats[declared.Format]
	if !ok {
		return source{}, fmt.Errorf("the format %q is unknown", declared.Format)
	}
	s := source{format: f, path: declared.Path, keys: declared.Keys}
	s.stepTags = s.tagsFor(step)
	var err error
	if declared.Format == "regex" {
		s.pattern, err = compilePattern(declared.Pattern)
	}
	return s, err
}

// readFile reads one of the source's files. While the trainer runs, a line that has no end yet does not count.
func (s source) readFile(path string, running bool) ([]point, error) {
	switch info, err := os.Stat(path); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a file")
	case info.Size() > maxFileBytes:
		return nil, fmt.Errorf("it is larger than %d MiB", maxFileBytes>>20)
	}
	content, err := os.ReadFile(path)
	if err == nil && !s.binary {
		content, err = unicode.UTF8BOM.NewDecoder().Bytes(content)
	}
	if err != nil {
		return nil, err
	}
	if running && s.byLine {
		content = content[:bytes.LastIndexAny(content, "\r\n")+1]
	}
	return s.read(content, s)
}

func readEvents(content []byte, _ source) ([]point, error) {
	scalars, err := tensorboard.Read(bytes.NewReader(content))
	points := make([]point, len(scalars))
	for i, scalar := range scalars {
		points[i] = point{tag: scalar.Tag, step: scalar.Step, value: scalar.Value}
	}
	return points, err
}
