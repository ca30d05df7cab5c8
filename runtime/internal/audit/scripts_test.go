package audit_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/trainspec/trainspec/runtime/internal/audit"
	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/external"
	"github.com/trainspec/trainspec/runtime/internal/native/model"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/plugin"
	"github.com/trainspec/trainspec/runtime/job"
)

var (
	live   = flag.Bool("live", false, "run the scripts, in the place of reading their recordings")
	update = flag.Bool("update", false, "run the scripts, and rewrite their recordings")
)

// script is one of testdata/scripts, with some of its text replaced.
type script struct {
	name, file string
	// edits are pairs of old and new text.
	edits []string
	ranks int
	// want lists every finding as "severity rule". line and says are parts of the first one's source line and message.
	want       string
	line, says string
	// holds lists rules that must have been checked.
	holds string
	// dataset is one of testdata/datasets, to hold its samples against.
	dataset string
	// needs is a package that the other tests do without.
	needs string
	// resumes has it run once before, unwatched and with an argument.
	resumes bool
}

const resumeTrainer = "import sys\ntrainer.train(None if len(sys.argv) > 1 else 'out/checkpoint-3')"

func edits(parts ...[]string) []string { return slices.Concat(parts...) }

func observedJob(steps int) *job.Job {
	return &job.Job{MaxSteps: &steps, Observation: &job.Observation{Stop: true}, Trainer: job.Trainer{Name: job.Command, Observe: true}}
}

// write puts the script into a new directory, and returns the job that runs it there.
func (s script) write(t testing.TB, steps int) *job.Job {
	j := observedJob(steps)
	j.OutputDir, j.Trainer.Dir = t.TempDir(), t.TempDir()
	must(t, os.CopyFS(j.Trainer.Dir, os.DirFS("testdata/scripts")))
	path := filepath.Join(j.Trainer.Dir, s.file)
	text, err := os.ReadFile(path)
	must(t, err)
	for pair := range slices.Chunk(s.edits, 2) {
		if !bytes.Contains(text, []byte(pair[0])) {
			t.Fatalf("%s has no %q", s.file, pair[0])
		}
		text = bytes.Replace(text, []byte(pair[0]), []byte(pair[1]), 1)
	}
	must(t, os.WriteFile(path, text, 0o644))
	if s.resumes {
		python, err := plugin.Python()
		must(t, err)
		earlier := exec.Command(python, s.file, "first")
		if earlier.Dir = j.Trainer.Dir; s.device() == "cpu" {
			earlier.Env = append(earlier.Environ(), "CUDA_VISIBLE_DEVICES=")
		}
		must(t, earlier.Run())
	}
	j.Trainer.Command = []string{"python", s.file}
	if s.ranks > 1 {
		j.Trainer.Command = []string{"python", "-m", "torch.distributed.run", "--nproc-per-node", fmt.Sprint(s.ranks), "--master-port", "\x00port\x00", s.file}
	}
	return j
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// device is the one that scripts of one rank may use.
func (s script) device() string {
	if os.Getenv("TRAINSPEC_TEST_DEVICE") == "cuda" && s.ranks <= 1 {
		return "auto"
	}
	return "cpu"
}

var (
	packagesDir = regexp.MustCompile(`"/[^"]*-packages/`)
	// Two ranks may print on one line.
	printedNumbers = regexp.MustCompile(`step=\d+ loss=\S+ grad_norm=\S+ supervised_tokens=\d+`)
	processID      = regexp.MustCompile(`"pid":\d+`)
)

// observe runs the script, and returns the job whose directory holds the recording.
func (s script) observe(t testing.TB, request observer.Request) *job.Job {
	if s.needs != "" && exec.CommandContext(t.Context(), "python", "-c", "import "+s.needs).Run() != nil {
		t.Skip("needs", s.needs)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	j := s.write(t, 4)
	_, err := external.Observe(ctx, j, s.device(), request, nil)
	must(t, err)
	return j
}

// record runs the script, and returns its recording and output without this machine's paths.
func (s script) record(t testing.TB) *txtar.Archive {
	request := observer.Request{}
	if *update {
		request.SampleSize = 12
	}
	j := s.observe(t, request)
	paths, _ := filepath.Glob(filepath.Join(observer.RecordingDir(j.OutputDir), "*"))
	archive := &txtar.Archive{}
	for i, path := range paths {
		text, err := os.ReadFile(path)
		must(t, err)
		text = packagesDir.ReplaceAll(bytes.ReplaceAll(text, []byte(j.Trainer.Dir), []byte("/project")), []byte(`"/packages/`))
		archive.Files = append(archive.Files, txtar.File{Name: fmt.Sprintf("%02d.jsonl", i), Data: processID.ReplaceAll(text, []byte(`"pid":1`))})
	}
	output, err := os.ReadFile(filepath.Join(j.OutputDir, "trainer.log"))
	must(t, err)
	archive.Comment = bytes.Join(printedNumbers.FindAll(output, -1), []byte("\n"))
	return archive
}

// recording holds a file for each process. Its comment has the lines on which the script printed its own numbers.
func (s script) recording(t testing.TB) *txtar.Archive {
	path := filepath.Join("testdata", "recordings", s.name+".txtar.gz")
	if *update {
		var packed bytes.Buffer
		writer, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression)
		_, err := writer.Write(txtar.Format(s.record(t)))
		must(t, err)
		must(t, writer.Close())
		must(t, os.WriteFile(path, packed.Bytes(), 0o644))
	} else if *live {
		return s.record(t)
	}
	file, err := os.Open(path)
	must(t, err)
	defer file.Close()
	reader, err := gzip.NewReader(file)
	must(t, err)
	text, err := io.ReadAll(reader)
	must(t, err)
	return txtar.Parse(text)
}

func factsOf(archive *txtar.Archive, j *job.Job) (*audit.Run, error) {
	files := fstest.MapFS{}
	for _, file := range archive.Files {
		files[file.Name] = &fstest.MapFile{Data: file.Data}
	}
	processes, err := record.NewReader(files).Read()
	if err != nil {
		return nil, err
	}
	return audit.New(processes, j)
}

func named(t testing.TB, name string) script {
	all := slices.Concat(rightScripts, plantedBugs)
	i := slices.IndexFunc(all, func(s script) bool { return s.name == name })
	if i < 0 {
		t.Fatalf("there is no script %q", name)
	}
	return all[i]
}

func watched(t testing.TB, name string, j *job.Job) *audit.Run {
	run, err := factsOf(named(t, name).recording(t), j)
	must(t, err)
	return run
}

// recordedRun reads what a script that ran live left in the job's directory.
func recordedRun(t testing.TB, j *job.Job) *audit.Run {
	processes, err := record.Open(observer.RecordingDir(j.OutputDir))
	must(t, err)
	run, err := audit.New(processes, j)
	must(t, err)
	return run
}

// audit includes a replay if the script runs live, since a recording holds no weights.
func (s script) audit(t *testing.T) *job.Audit {
	j := observedJob(4)
	var run *audit.Run
	if *live && !*update {
		j.OutputDir = s.observe(t, observer.Request{ReplayFamilies: model.Families()}).OutputDir
		run = recordedRun(t, j)
	} else {
		run = watched(t, s.name, j)
	}
	if s.dataset != "" {
		run.Dataset = tinyDataset(t, j, s.dataset)
	}
	return auditWithReplay(t, run, j)
}

func (s script) check(t *testing.T) {
	t.Parallel()
	found := s.audit(t)
	// A replay that confirms another rule's finding is a note.
	found.Findings = slices.DeleteFunc(found.Findings, func(f job.Finding) bool { return f.Rule == differs && f.Severity == job.Note })
	var got, texts []string
	for _, f := range found.Findings {
		got, texts = append(got, fmt.Sprint(f.Severity, " ", f.Rule)), append(texts, fmt.Sprintf("%s. %s\n  at %+v", f.Summary, f.Detail, f.At))
	}
	t.Logf("%s\n%s\nnot checked: %v", strings.Join(found.Seen, "\n"), strings.Join(texts, "\n"), found.Unchecked)
	if strings.Join(got, ", ") != s.want {
		t.Fatalf("found %q, want %q", got, s.want)
	}
	if s.says != "" && !strings.Contains(texts[0], s.says) {
		t.Errorf("the finding does not say %q", s.says)
	}
	if s.line != "" && (found.Findings[0].At == nil || !strings.Contains(found.Findings[0].At.Text, s.line)) {
		t.Errorf("the finding is not at %q", s.line)
	}
	for _, rule := range strings.Fields(s.holds) {
		if !slices.Contains(found.Held, rule) {
			t.Errorf("%s did not hold", rule)
		}
	}
	if strings.Contains(fmt.Sprint(found), "%!") {
		t.Error("a message is malformed")
	}
}

func TestRightScriptsGetNoError(t *testing.T) {
	for _, s := range rightScripts {
		if strings.Contains(s.want, "error") {
			t.Errorf("%s is no right script", s.name)
		}
		t.Run(s.name, s.check)
	}
}

func TestPlantedBugsAreNamed(t *testing.T) {
	for _, s := range plantedBugs {
		t.Run(s.name, s.check)
	}
}

func TestEveryRuleHasABugAndARightScript(t *testing.T) {
	for _, rule := range audit.Rules() {
		if rule == differs {
			continue // a recording holds no weights, so TestReplay has its scripts
		}
		if !slices.ContainsFunc(plantedBugs, func(s script) bool { return strings.Contains(s.want, " "+rule) }) {
			t.Errorf("no planted bug trips %s", rule)
		}
		if !slices.ContainsFunc(rightScripts, func(s script) bool { return slices.Contains(strings.Fields(s.holds), rule) }) {
			t.Errorf("%s holds for no right script", rule)
		}
	}
}
