package metrics

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trainspec/trainspec/runtime/internal/formats/tensorboard"
	"github.com/trainspec/trainspec/runtime/job"
)

const stepAndLoss = `(?:step (?P<step>\d+) )?loss=(?P<loss>\S+)`

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(text), 0o666)); err != nil {
		t.Fatal(err)
	}
}

func newReader(t *testing.T, sources ...job.MetricSource) *Reader {
	t.Helper()
	r, err := NewReader(sources)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Close)
	return r
}

// show prints series in the order of their names, and then the notes or the error without dir.
func show(series map[string]Series, notes []string, err error, dir string) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(series)) {
		if name != step {
			parts = append(parts, strings.TrimSuffix(fmt.Sprint(name, series[name].Values, series[name].Steps), " []"))
		}
	}
	if err != nil {
		parts = append(parts, "error: "+err.Error())
	}
	return strings.ReplaceAll(strings.Join(append(parts, notes...), "; "), dir+"/", "")
}

var samples = []struct {
	name, format, text string
	keys               map[string]string
	want               string
}{
	{"bare array", "json", `[2.5, NaN, null, "Infinity", 1]`, nil, "loss[2.5 NaN NaN +Inf 1]"},
	{"bare array renamed", "json", `[3]`, map[string]string{"grad_norm": "loss"}, "grad_norm[3]"},
	{"one record", "json", `{"eval_loss": 1.5, "note": "a \"NaN\""}`, nil, "eval_loss[1.5]"},
	{"columns", "json", `{"step": [2, 4], "train": {"loss": [3, 2], "lr": [0.1, 0]}}`, nil, "learning_rate[0.1 0] [2 4]; loss[3 2] [2 4]"},
	{"records", "json", "\ufeff[{\"loss\": 3},\r\n{\"loss\": -Infinity}]\r\n", nil, "loss[3 -Inf]"},
	{"keyed by step", "json", `{"lm": {"end": 10, "values": {"2": 3, "10": "nan", "1": 4}}}`, map[string]string{"loss": "lm/values"}, "loss[4 3 NaN] [1 2 10]"},
	{"records keyed by step", "json", `{"1": {"loss": 4, "lr": 1}, "2": {"loss": 3}}`, nil, "learning_rate[1] [1]; loss[4 3] [1 2]"},
	{"keyed by layer", "json", `{"loss": 1, "grad_norm": {"0": 4, "1": 3}}`, nil, "loss[1]"},
	{"cut number", "json", `[3, 2.1`, nil, "loss[3]; log: " + errCutShort.Error()},
	{"two arrays", "json", "[3]\n[2]", nil, "error: log: line 2: more text follows the array"},
	{"too deep", "json", strings.Repeat(`{"a":`, 20) + "1" + strings.Repeat("}", 20), nil, "error: log: line 1: objects are nested more than 16 deep"},

	{"lines", "jsonl", "{\"step\": 1, \"loss\": 3}\n\n{\"step\": 1, \"eval_loss\": 4, \"loss\": null}\n", nil, "eval_loss[4] [1]; loss[3] [1]"},
	{"null for NaN", "jsonl", `{"step": 1, "loss": null, "eval_loss": null}`, nil, "loss[NaN] [1]"},
	{"array for lines", "jsonl", `[{"loss": 1}]`, nil, "loss[1]"},
	{"array among lines", "jsonl", "{\"loss\": 1}\n[2]", nil, "error: log: line 2: expected a record or a number, not an array"},
	{"half a record", "jsonl", "{\"loss\": 3}\n{\"loss\": 2.", nil, "loss[3]; log: " + errCutShort.Error()},
	{"broken in the middle", "jsonl", "{\"loss\": 3}\n{\"loss\": 2\n{\"loss\": 1}\n", nil, "error: log: line 2: invalid character '{' after object value (expecting ',' or '}')"},
	{"renamed", "jsonl", `{"it": 5, "nll": 3, "loss": 9}`, map[string]string{"loss": "nll", "step": "it"}, "loss[3] [5]"},
	{"renamed and absent", "jsonl", `{"loss": 9}`, map[string]string{"loss": "nll"}, ""},
	{"every rank logs", "jsonl", `{"step": 1, "loss": 3}{"step": 1, "loss": 3}{"step": 2, "loss": 3}`, nil, "loss[3 3] [1 2]"},
	{"not a number", "jsonl", `{"loss": "tensor(2.)"}`, nil, `error: log: loss is "tensor(2.)", which is not a number`},
	{"fractional step", "jsonl", `{"step": 0.5, "loss": 1}`, nil, `error: log: line 1: the step "0.5" is not a whole number`},
	{"empty", "jsonl", "", nil, "no metric was found in log"},

	{
		"state", "trainer_state", `{"best_metric": null, "log_history": [{"loss": 3, "grad_norm": NaN, "step": 1}, {"train_loss": 3, "step": 1}]}`,
		nil, "grad_norm[NaN] [1]; loss[3] [1]",
	},
	{"cut state", "trainer_state", `{"log_history": [{"loss": 3, "step": 1}, {"lo`, nil, "loss[3] [1]; log: " + errCutShort.Error()},
	{"no history", "trainer_state", `{"epoch": 1}`, nil, "error: log: it has no log_history"},

	{"table", "csv", "step, loss, eval_loss\r\n1, 3,\r\n1,,4\r\n2,nan,", nil, "eval_loss[4] [1]; loss[3 NaN] [1 2]"},
	{"title", "csv", "My run,\nstep,loss\n1,3\n", nil, "error: log: line 2 looks like the header; remove the lines above it"},
	{"a column of tags", "csv", "name,value\nloss,3\n", map[string]string{"grad_norm": "value"}, "grad_norm[3]"},
	{"headings in words", "csv", "Global Step,Eval Loss\n5,3\n", nil, "eval_loss[3] [5]"},
	{"points for thousands", "csv", "step;loss\n1.000;3,5\n", nil, `error: log: line 2: the step "1.000" has a point among decimal commas; save it without thousands separators`},
	{"steps with decimals", "csv", "step;loss\n1.000;3.500\n", nil, "loss[3.5] [1]"},
	{"half a row", "csv", "step,loss\n1,3\n2", nil, "loss[3] [1]; log: " + errCutShort.Error()},
	{"short row", "csv", "step,loss\n1\n2,3\n", nil, "error: log: line 2 has 1 cells, and the header 2; the header must come first"},
	{"semicolons", "csv", "step;loss\n1;3,5\n", nil, "loss[3.5] [1]"},
	{"tabs", "csv", "step\teval_loss\tloss\n1\t\t3\n", nil, "loss[3] [1]"},
	{"capitals and blank rows", "csv", "  \nSTEP,Loss\n1,3\n  \n,\nSTEP,Loss\n2,2\n", nil, "loss[3 2] [1 2]"},
	{"UTF-16", "csv", "\xff\xfel\x00o\x00s\x00s\x00\n\x003\x00", nil, "loss[3]"},
	{"decimal comma", "csv", "loss\n\"2,5\"\n", nil, `error: log: loss is "2,5", which is not a number`},

	{"output", "regex", "loading\nstep 1 loss=3\rstep 2 loss=-nan\n", nil, "loss[3 NaN] [1 2]"},
	{"output without steps", "regex", "loss=3 loss=3", nil, "loss[3 3]"},
}

func TestFormats(t *testing.T) {
	for _, c := range samples {
		t.Run(c.name, func(t *testing.T) {
			dir := t.TempDir()
			path := filepath.Join(dir, "log")
			r := newReader(t, job.MetricSource{Format: c.format, Path: path, Keys: c.keys, Pattern: stepAndLoss})
			write(t, path, c.text)
			log, err := r.Read(false)
			if got := show(log.Results, log.Notes, err, dir); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

// Whatever has been written so far, a running trainer's losses are the first of its final ones.
func TestNoCutGivesAWrongValue(t *testing.T) {
	want := []float64{12.5e-1, 25e-3}
	for format, text := range map[string]string{
		"json": "[12.5e-1, 25e-3]", "jsonl": `{"loss": 12.5e-1} {"loss": 25e-3}`, "csv": "loss\n12.5e-1\n25e-3\n",
		"trainer_state": `{"epoch": 10, "log_history": [{"loss": 12.5e-1}, {"loss": 25e-3}]}`, "regex": "loss=12.5e-1\nloss=25e-3\n",
	} {
		path := filepath.Join(t.TempDir(), "log")
		r := newReader(t, job.MetricSource{Format: format, Path: path, Pattern: stepAndLoss})
		for size := range len(text) + 1 {
			write(t, path, text[:size])
			log, err := r.Read(true)
			if got := log.Results[Loss].Values; err != nil || !slices.Equal(got, want[:len(got)]) || size == len(text) && len(got) != len(want) {
				t.Errorf("%s: %q gave %v, %v", format, text[:size], got, err)
			}
		}
	}
}

func TestDirectoriesAreSearched(t *testing.T) {
	dir := t.TempDir()
	r := newReader(t, job.MetricSource{Format: "tensorboard", Path: dir}, job.MetricSource{Format: "trainer_state", Path: dir})
	events, err := tensorboard.Create(filepath.Join(dir, "runs", "today"))
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(events.Scalar("train/loss", 1, 3), events.Scalar("train/train_loss", 1, 7), events.Close()); err != nil {
		t.Fatal(err)
	}
	write(t, filepath.Join(dir, "checkpoint-9", "trainer_state.json"), `{"log_history": [{"eval_loss": 9}]}`)
	write(t, filepath.Join(dir, "checkpoint-10", "trainer_state.json"), `{"log_history": [{"eval_loss": 10, "loss": 5}]}`)
	log, err := r.Read(false)
	if got, want := show(log.Results, log.Notes, err, dir), "eval_loss[10]; loss[3] [1]"; got != want {
		t.Errorf("results: got %s, want %s", got, want)
	}
	if got, want := show(log.Tags, nil, nil, dir), "eval_loss[10]; loss[5]; train/loss[3] [1]; train/train_loss[7] [1]"; got != want {
		t.Errorf("tags: got %s, want %s", got, want)
	}
}

func TestAnEarlierRunsFileIsLeftOut(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	write(t, path, "[1]")
	if err := os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)); err != nil {
		t.Fatal(err)
	}
	r := newReader(t, job.MetricSource{Format: "json", Path: path})
	if log, err := r.Read(false); err != nil || len(log.Tags) > 0 || !strings.Contains(log.Notes[0], "from before the run") {
		t.Errorf("got %v, %v", log, err)
	}
	write(t, path, "[1]")
	if log, err := r.Read(false); err != nil || len(log.Results[Loss].Values) != 1 {
		t.Errorf("once written again, got %v, %v", log, err)
	}
}

func TestOnlyThisRunsPartOfASharedLogCounts(t *testing.T) {
	const earlier = "loss\n3\n2\n"
	for name, c := range map[string]struct {
		flag       int
		text, want string
	}{
		"appended":               {os.O_APPEND, "1\n", "[1]"},
		"appended with a header": {os.O_APPEND, earlier, "[3 2]"},
		"only opened":            {os.O_APPEND, "", "[]"},
		"written again":          {os.O_TRUNC, earlier, "[3 2]"},
		"written again and more": {os.O_TRUNC, earlier + "1\n", "[3 2 1]"},
		"emptied":                {os.O_TRUNC, "", "[]"},
	} {
		path := filepath.Join(t.TempDir(), "log")
		write(t, path, earlier)
		r := newReader(t, job.MetricSource{Format: "csv", Path: path})
		file, err := os.OpenFile(path, os.O_WRONLY|c.flag, 0)
		if err != nil {
			t.Fatal(err)
		}
		_, err = file.WriteString(c.text)
		log, readErr := r.Read(false)
		if got := fmt.Sprint(log.Results[Loss].Values); got != c.want || errors.Join(err, readErr, file.Close()) != nil {
			t.Errorf("%s: got %s, want %s: %v", name, got, c.want, errors.Join(err, readErr))
		}
	}
}

// PyTorch's SummaryWriter wrote these files, by scripts/record_events.py.
func TestTensorBoardRuns(t *testing.T) {
	for name, want := range map[string]string{
		"purged":  "loss[4 3 20 10] [1 2 3 4]",
		"grouped": "loss/train[4 3] [1 2]; loss/val[5] [2]",
		"ranks":   "rank0/loss[4] [1]; rank1/loss[5] [1]; same[1] [1]",
	} {
		dir := t.TempDir()
		r := newReader(t, job.MetricSource{Format: "tensorboard", Path: dir})
		if err := os.CopyFS(dir, os.DirFS(filepath.Join("testdata", name))); err != nil {
			t.Fatal(err)
		}
		log, err := r.Read(false)
		if got := show(log.Tags, log.Notes, err, dir); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestBadSourcesAreRefused(t *testing.T) {
	for want, s := range map[string]job.MetricSource{
		"is unknown":    {Format: "xml"},
		"named group":   {Format: "regex", Pattern: `loss=(\S+)`},
		"error parsing": {Format: "regex", Pattern: `(`},
	} {
		if _, err := NewReader([]job.MetricSource{s}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v", s, err)
		}
	}
}

func FuzzFormats(f *testing.F) {
	for _, c := range samples {
		f.Add([]byte(c.text))
	}
	var sources []source
	for name := range formats {
		s, err := newSource(job.MetricSource{Format: name, Pattern: stepAndLoss})
		if err != nil {
			f.Fatal(err)
		}
		sources = append(sources, s)
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		for _, s := range sources {
			table := newTable(s)
			_ = s.read(table, "log", content)
			log := Log{Tags: map[string]Series{}, Results: map[string]Series{}}
			_ = log.add(table)
			for tag, series := range log.Tags {
				if len(series.Values) == 0 || series.Steps != nil && len(series.Steps) != len(series.Values) {
					t.Errorf("%q has %v", tag, series)
				}
			}
		}
	})
}
