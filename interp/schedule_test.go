package interp_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/trainspec/trainspec/interp"
	"github.com/trainspec/trainspec/runtime/job"
)

// crowd is a runtime that notes which jobs meet. A job takes as many of synctest's seconds as its seed says.
type crowd struct {
	fakeRuntime
	// slowed makes a job take ten times as long if it starts beside another.
	slowed bool

	mu            sync.Mutex
	running       map[*job.Job]bool
	most, started int
	// met holds the seeds of the jobs that had company.
	met map[int64]bool
}

const crashingSeed = 13

func newCrowd() *crowd { return &crowd{running: map[*job.Job]bool{}, met: map[int64]bool{}} }

func (c *crowd) Device(context.Context, func(job.Event)) (job.Device, error) {
	return job.Device{Kind: "cpu", Name: "fake", Count: 1}, nil
}

func (c *crowd) Run(ctx context.Context, j job.Job, progress func(job.Event)) (*job.Result, error) {
	takes := time.Duration(j.Seed) * time.Second
	c.mu.Lock()
	c.running[&j] = true
	c.most, c.started = max(c.most, len(c.running)), c.started+1
	if len(c.running) > 1 {
		for other := range c.running {
			c.met[other.Seed] = true
		}
		if c.slowed {
			takes *= 10
		}
	}
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.running, &j)
	}()

	progress(job.Event{Phase: job.Loading})
	select {
	case <-time.After(takes):
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if j.Seed == crashingSeed {
		return nil, errors.New("the training process died")
	}
	result, err := new(fakeRuntime).Run(ctx, j, nil)
	result.Loss[3], result.TokensPerSecond, result.PeakMemoryBytes = 1/float64(j.Seed), 100, 100
	return result, err
}

func seeded(seed int, rest string) string {
	return test(fmt.Sprint("seed_", seed), rest, fmt.Sprint("a;seed = ", seed))
}

// Later cases end sooner, and the last shares its second job with the first.
var mixedCases = test("first", aIsFine, "a;seed = 20", "b;seed = 3") + seeded(15, "assert { condition = last(run.a.loss) > 1 }") +
	seeded(crashingSeed, aIsFine) + seeded(9, "skip { condition = true };"+aIsFine) + test("twice", aEqualsB, "a;seed = 5", "b;seed = 5") +
	seeded(4, aIsFine) + test("last", aIsFine, "a;seed = 1", "b;seed = 3")

var times = regexp.MustCompile(`"seconds": ?[\d.e-]+|\([\d.ms ]+\)|(?m)^  \.\.\. .*\n`)

func TestJobsChangeNothingButTheTime(t *testing.T) {
	for failFast, statuses := range map[bool]string{false: "pass fail error skip pass pass pass", true: "pass fail skip skip skip skip skip"} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorkspace(t, mixedCases)
			var want string
			for _, jobs := range []int{1, 2, 3, 64} {
				runtime := newCrowd()
				w.options.Jobs, w.options.FailFast, w.options.Console = jobs, failFast, interp.NewConsole(&w.output, interp.Style{})
				report := w.expect(runtime, statuses)
				if err := interp.WriteJSON(&w.output, report); err != nil {
					t.Fatal(err)
				}
				got := times.ReplaceAllString(fmt.Sprint(&w.output, report.Status()), "")
				if jobs == 1 {
					want = got
				} else if got != want {
					t.Errorf("%d jobs gave\n%s\nand one gave\n%s", jobs, got, want)
				}
				if runtime.most != min(jobs, 6) || !failFast && runtime.started != 8 {
					t.Errorf("%d jobs: %d ran at once, and %d in all", jobs, runtime.most, runtime.started)
				}
			}
		})
	}
}

func TestWhoRunsAlone(t *testing.T) {
	const sociable = "trainer \"sociable\" {\ncommand = [\"train\", job.file]\nconcurrent = true\nmetrics { format = \"tensorboard\" }\n}\n"
	const run = "a;seed = 7;"
	for name, c := range map[string]struct {
		tests string
		alone bool
	}{
		"native":            {test("t", aIsFine, run), false},
		"transformers":      {test("t", aIsFine, run+`trainer = "transformers"`), false},
		"axolotl":           {test("t", aIsFine, run+`trainer = "axolotl"`), true},
		"the user's":        {test("t", aIsFine, run+"trainer = trainer.mine"), true},
		"one that opts in":  {sociable + test("t", aIsFine, run+"trainer = trainer.sociable"), false},
		"speed":             {test("t", "assert { condition = run.a.tokens_per_second > 1 }", run), true},
		"memory":            {test("t", "assert { condition = run.a.peak_memory_bytes > 1 }", run), true},
		"the measured twin": {test("t", aIsFine, run) + test("measures", "assert { condition = run.a.tokens_per_second > 1 }", run), true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w, runtime := newWorkspace(t, seeded(1, aIsFine)+seeded(2, aIsFine)+c.tests+seeded(3, aIsFine)+seeded(4, aIsFine)), newCrowd()
				w.options.Jobs = 8
				if report := w.run(runtime); report.Status().String() != "pass" {
					t.Fatal(&w.output)
				}
				want := []int64{1, 2, 3, 4, 7}
				if c.alone {
					want = want[:4]
				}
				if got := slices.Sorted(maps.Keys(runtime.met)); !slices.Equal(got, want) {
					t.Errorf("the seeds %v had company, want %v", got, want)
				}
			})
		})
	}
}

func TestCasesStartSoThatSeatsStayFull(t *testing.T) {
	const measured = "assert { condition = run.a.tokens_per_second > 1 }"
	slow, mine := test("slow", aIsFine, `a;seed = 20;trainer = "transformers"`), test("mine", aIsFine, "a;seed = 1;trainer = trainer.mine")
	for name, c := range map[string]struct {
		tests   string
		seconds float64
	}{
		"an external trainer goes ahead":  {seeded(9, aIsFine) + seeded(8, aIsFine) + slow, 20},
		"and a measured case ahead of it": {seeded(9, aIsFine) + seeded(2, measured) + seeded(8, aIsFine) + slow, 2 + 20},
		"none passes the user's trainer":  {seeded(9, aIsFine) + mine + seeded(8, aIsFine) + slow, 9 + 1 + 20},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorkspace(t, c.tests)
				w.options.Jobs = 2
				if report := w.run(newCrowd()); report.Seconds != c.seconds || report.Cases[0].Name != "seed_9" || report.Status().String() != "pass" {
					t.Errorf("it took %g s, want %g\n%s", report.Seconds, c.seconds, &w.output)
				}
			})
		})
	}
}

func TestOtherCasesCannotCauseATimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const timed = `timeout = "5s";` + aIsFine
		w, runtime := newWorkspace(t, test("first", timed, "a;seed = 3")+seeded(2, timed)+seeded(6, timed)), newCrowd()
		w.options.Jobs, runtime.slowed = 3, true
		w.expect(runtime, "pass pass error", "it timed out beside other cases, and was run again alone")
	})
}

func TestAnInterruptStopsEveryCase(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorkspace(t, seeded(1, aIsFine)+seeded(8, aIsFine)+seeded(9, aIsFine)+seeded(2, aIsFine))
		w.options.Jobs = 2
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(3*time.Second, cancel)
		report := interp.Run(ctx, w.plan(), newCrowd(), w.options)
		var got []string
		for _, c := range report.Cases {
			got = append(got, c.Status.String())
		}
		if fmt.Sprint(got, report.Interrupted, report.Seconds) != "[pass error error skip] true 3" {
			t.Errorf("got %v after %g s\n%s", got, report.Seconds, &w.output)
		}
	})
}

func TestTheSameCaseCatchesAFaultForAnyJobs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorkspace(t, seeded(9, "assert { condition = last(run.a.loss) < 2 }")+seeded(2, "assert { condition = last(run.a.loss) < 1 }"))
		for _, jobs := range []int{1, 3} {
			mutants := newCrowd()
			mutator := interp.Mutator{
				Faults:  []job.Fault{{Name: "harmless"}, {Name: "slight"}, {Name: "gross"}},
				Applies: func(string, job.Job) bool { return true },
				Run: func(ctx context.Context, j job.Job, fault string, progress func(job.Event)) (*job.Result, error) {
					result, err := mutants.Run(ctx, j, progress)
					result.Loss[3], result.Mutated = result.Loss[3]+map[string]float64{"slight": 1, "gross": 2}[fault], true
					return result, err
				},
			}
			w.options.Jobs = jobs
			var got []string
			for _, fault := range interp.Mutate(t.Context(), w.plan(), newCrowd(), mutator, w.options).Faults {
				if got = append(got, fault.Name, string(fault.Status)); fault.CaughtBy != nil {
					got = append(got, fault.CaughtBy.Name)
				}
			}
			if fmt.Sprint(got) != "[harmless survived slight caught seed_2 gross caught seed_9]" || mutants.most != jobs {
				t.Errorf("%d jobs gave %v, with %d at once", jobs, got, mutants.most)
			}
		}
	})
}

func TestATerminalShowsAllThatRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorkspace(t, seeded(1, aIsFine)+seeded(2, aIsFine))
		w.options.Jobs, w.options.Console = 2, interp.NewConsole(&w.output, interp.Style{Width: 80})
		w.run(newCrowd())
		// The lines on the screen, each time that some are about to be erased.
		lines, both := []string{""}, false
		for _, text := range strings.Split(w.output.String(), "\r\x1b[K") {
			text, up := strings.CutSuffix(text, "\x1b[A")
			lines = append(lines[:len(lines)-1], strings.Split(text, "\n")...)
			shown := strings.Join(lines, "\n")
			both = both || strings.Contains(shown, "seed_1, run a") && strings.Contains(shown, "seed_2, run a")
			if up {
				lines = lines[:len(lines)-1]
			}
		}
		if got := strings.Join(lines, "\n"); !both || got != ".\n  PASS  seed_1 (1.0s)\n  PASS  seed_2 (2.0s)\n" {
			t.Errorf("both were shown at once: %v; the screen ends as\n%s", both, got)
		}
	})
}
