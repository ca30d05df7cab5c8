package audit_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/audit"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/external"
	"github.com/trainspec/trainspec/runtime/internal/native/model"
	"github.com/trainspec/trainspec/runtime/job"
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
	// needs is a package that its edits import.
	needs string
	// resumes has it run once before, with an argument.
	resumes bool
	// overEpochs carries it through two epochs. It is then started again with resume, unless that is nil.
	overEpochs bool
	resume     []string
	seen       string
}

const resumeTrainer = "import sys\ntrainer.train(None if len(sys.argv) > 1 else 'out/checkpoint-3')"

func edits(parts ...[]string) []string { return slices.Concat(parts...) }

func observedJob(steps int) *job.Job {
	return &job.Job{MaxSteps: &steps, Observation: &job.Observation{Stop: true}, Trainer: job.Trainer{Name: job.Command, Observe: true}}
}

// packages are those that each script needs beside torch.
var packages = map[string][]string{
	"trainer.py": {"transformers", "accelerate", "peft"}, "accelerated.py": {"transformers", "accelerate"}, "variants.py": {"transformers", "peft"},
	"sft.py": {"trl", "datasets"}, "aligned.py": {"trl", "datasets", "peft"}, "lit.py": {"lightning"}, "zero3.py": {"transformers"}, "masked.py": {"transformers"}, "staged.py": {"transformers"}, "ringed.py": {"transformers"}, "captioner.py": {"transformers"},
}

// write puts the script into a new directory, and returns that.
func (s script) write(t testing.TB) (dir string) {
	needs(t, slices.Concat(packages[s.file], strings.Fields("torch "+s.needs))...)
	dir = scratchDir(t)
	must(t, os.CopyFS(dir, os.DirFS("testdata/scripts")))
	path := filepath.Join(dir, s.file)
	text, err := os.ReadFile(path)
	must(t, err)
	for pair := range slices.Chunk(s.edits, 2) {
		if !bytes.Contains(text, []byte(pair[0])) {
			t.Fatalf("%s has no %q", s.file, pair[0])
		}
		text = bytes.Replace(text, []byte(pair[0]), []byte(pair[1]), 1)
	}
	if bytes.Contains(text, []byte("from timm")) {
		text = append(fmt.Appendf(nil, "import sys; sys.path.append(%q); ", apart(t)), text...)
	}
	must(t, os.WriteFile(path, text, 0o644))
	if s.resumes {
		fork(t, dir, s.ranks, observer.Request{SkipProbes: true}, s.file, "first")
	}
	return dir
}

// job runs the script as the command line does: in a Python of its own, and in the sandbox.
func (s script) job(t testing.TB, steps int) *job.Job {
	j := observedJob(steps)
	j.Trainer.Dir, j.OutputDir, j.Trainer.Command = s.write(t), scratchDir(t), []string{"python", s.file}
	if s.ranks > 1 {
		j.Trainer.Command = []string{"python", "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", fmt.Sprint(s.ranks), s.file}
	}
	return j
}

// apart is the folder of the packages that other libraries import wherever they find them, which takes seconds.
func apart(t testing.TB) string {
	dir := os.Getenv("TRAINSPEC_TEST_PACKAGES")
	if dir == "" {
		t.Skip("needs TRAINSPEC_TEST_PACKAGES, a folder that holds DeepSpeed, timm and IPython")
	}
	return dir
}

// record watches four steps, and returns the output directory.
func (s script) record(t testing.TB, request observer.Request) string {
	if request.StopAfter = 4; s.file != "zero3.py" {
		return fork(t, s.write(t), s.ranks, request, s.file)
	}
	j := s.job(t, 4)
	request.ReplayFamilies = nil
	j.Trainer.Env = map[string]string{"PYTHONPATH": apart(t)}
	_, err := external.Observe(t.Context(), j, "cpu", request, nil, nil)
	must(t, err)
	return j.OutputDir
}

func named(t testing.TB, name string) script {
	all := slices.Concat(rightScripts, plantedBugs)
	i := slices.IndexFunc(all, func(s script) bool { return s.name == name })
	if i < 0 {
		t.Fatalf("there is no script %q", name)
	}
	return all[i]
}

type sharedRecording struct {
	sync.Mutex
	outputDir string
}

var recordings sync.Map

// recorded runs the named script, unless another test has.
func recorded(t testing.TB, name string) (outputDir string) {
	entry, _ := recordings.LoadOrStore(name, &sharedRecording{})
	shared := entry.(*sharedRecording)
	shared.Lock()
	defer shared.Unlock()
	if shared.outputDir == "" {
		shared.outputDir = named(t, name).record(t, observer.Request{ReplayFamilies: model.Families()})
	}
	return shared.outputDir
}

func watched(t testing.TB, name string, j *job.Job) *facts.Run {
	j.OutputDir = recorded(t, name)
	return recordedRun(t, j)
}

// recordedRun reads what a script left in the job's directory.
func recordedRun(t testing.TB, j *job.Job) *facts.Run {
	processes, err := record.Open(observer.RecordingDir(j.OutputDir))
	must(t, err)
	run, err := facts.New(processes, j)
	must(t, err)
	return run
}

func (s script) audit(t *testing.T) *job.Audit {
	if s.overEpochs {
		return audit.Audit(wholeLife{func() string { return s.write(t) }, s.ranks, []string{s.file}, s.resume}.run(t))
	}
	j := observedJob(4)
	run := watched(t, s.name, j)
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
	if !strings.Contains(strings.Join(found.Seen, "\n"), s.seen) {
		t.Errorf("the header does not say %q", s.seen)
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
	for _, s := range slices.Concat(rightScripts, overEpochs(rightOverEpochs)) {
		if strings.Contains(s.want, "error") {
			t.Errorf("%s is no right script", s.name)
		}
		t.Run(s.name, s.check)
	}
}

func TestPlantedBugsAreNamed(t *testing.T) {
	for _, s := range slices.Concat(plantedBugs, overEpochs(plantedOverEpochs)) {
		t.Run(s.name, s.check)
	}
}

// outcomes has each rule's: "held", its findings' severity, or why it was not checked.
func outcomes(found *job.Audit) map[string]string {
	all := map[string]string{}
	for _, name := range found.Held {
		all[name] = "held"
	}
	for _, u := range found.Unchecked {
		all[u.Rule] = "not checked: " + u.Reason
	}
	for _, f := range found.Findings {
		all[f.Rule] = string(f.Severity)
	}
	return all
}
