package tensorboard

import (
	"bytes"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// recorded is what scripts/record_tensorboard.py logs, less its text, histogram and vector.
var recorded = []Scalar{
	{"train/loss", 1, 2.5}, {"zero", 0, 0}, {"float", 2, 0.25}, {"double", 3, 0.1},
	{"tensorflow", 4, 1.5}, {"raw", 300, 0.75}, {"int", 300, -7},
}

func readFile(t testing.TB, pattern string) []byte {
	paths, _ := filepath.Glob(pattern)
	if len(paths) != 1 {
		t.Fatalf("%s matches %q", pattern, paths)
	}
	content, err := os.ReadFile(paths[0])
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func TestReadsPyTorchsFileHoweverMuchIsWritten(t *testing.T) {
	content := readFile(t, "testdata/pytorch.tfevents")
	for size := range len(content) + 1 {
		got, _, err := Read(bytes.NewReader(content[:size]))
		if err != nil || !slices.Equal(got, recorded[:len(got)]) || (size == len(content)) != (len(got) == len(recorded)) {
			t.Fatalf("%d of %d bytes gave %v, %v", size, len(content), got, err)
		}
	}
}

func TestAnyChangedByteIsNoticed(t *testing.T) {
	content := readFile(t, "testdata/pytorch.tfevents")
	for i := range content {
		content[i] ^= 1
		if _, _, err := Read(bytes.NewReader(content)); !errors.Is(err, errChecksum) {
			t.Fatalf("byte %d: got %v", i, err)
		}
		content[i] ^= 1
	}
}

func TestWrittenScalarsReadBack(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "runs")
	w, err := Create(dir)
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(w.Scalar("train/loss", 1, 2.5), w.Scalar("é", 1<<33, math.Inf(1)), w.Close()); err != nil {
		t.Fatal(err)
	}
	got, _, err := Read(bytes.NewReader(readFile(t, filepath.Join(dir, "events.out.tfevents.*"))))
	if want := []Scalar{{"train/loss", 1, 2.5}, {"é", 1 << 33, math.Inf(1)}}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}

// FuzzRead also frames its input as a record, since random bytes seldom pass a checksum.
func FuzzRead(f *testing.F) {
	content := bytes.NewReader(readFile(f, "testdata/pytorch.tfevents"))
	for content.Len() > 0 {
		payload, err := readRecord(content, new(bytes.Buffer))
		if err != nil {
			f.Fatal(err)
		}
		f.Add(payload)
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		if _, _, err := Read(bytes.NewReader(append(record(payload), payload...))); err != nil && !strings.HasPrefix(err.Error(), "record ") {
			t.Errorf("%v names no record", err)
		}
	})
}
