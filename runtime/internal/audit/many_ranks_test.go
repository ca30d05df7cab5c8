package audit_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"syscall"
	"testing"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
)

// Run each alone, since the peak of memory is that of the whole process.
func BenchmarkManyRanks(b *testing.B) {
	for name, shards := range map[string]int{"replicas": 1, "shards": 512} {
		b.Run(name, func(b *testing.B) {
			dir := makeUpRanks(b, "ddp+deep", 512, shards)
			defer debug.SetGCPercent(debug.SetGCPercent(40)) // as the command does
			for b.Loop() {
				judgeMadeUp(b, dir)
			}
			var usage syscall.Rusage
			must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
			b.ReportMetric(float64(usage.Maxrss)/(1<<20), "peak-GiB")
		})
	}
}

func TestManyRanksAreJudgedAsTwoAre(t *testing.T) {
	t.Parallel()
	judgeMadeUp(t, makeUpRanks(t, "ddp", 32, 8))
}

func judgeMadeUp(t testing.TB, dir string) {
	processes, err := record.Open(dir)
	must(t, err)
	// A rank that steps before rank 0 does is looked at alone, which must leave no trace.
	_, err = facts.New(processes[1:2], observedJob(4))
	must(t, err)
	run, err := facts.New(processes, observedJob(4))
	must(t, err)
	found := audit.Result(run).Audit
	for _, rule := range []string{"wrong_accumulation", "wrong_update", "loss_scale", "ranks_share_data", "no_gradient"} {
		if !slices.Contains(found.Held, rule) || alarmsOf(found) != "" {
			t.Fatalf("want no alarm, and %s to hold: %v\n%v", rule, found.Findings, found.Unchecked)
		}
	}
}

// makeUpRanks copies the recordings of two real ranks in turn, which keeps the mean of their gradients.
func makeUpRanks(t testing.TB, words string, worldSize, shards int) (dir string) {
	real := observer.RecordingDir(fork(t, script{file: "spread.py"}.write(t), 2, observer.Request{StopAfter: 4}, "spread.py", words))
	names, err := filepath.Glob(filepath.Join(real, "*.jsonl"))
	must(t, err)
	var texts [2][]byte
	for _, name := range names {
		if p, err := record.OpenFile(name); err == nil && p.WorldSize == 2 {
			texts[p.Rank], err = os.ReadFile(name)
			must(t, err)
		}
	}
	dir = t.TempDir()
	for rank := range worldSize {
		var text []byte
		for line := range bytes.Lines(texts[rank%2]) {
			text = append(text, madeUpRank{rank, worldSize, shards}.edit(t, line)...)
		}
		must(t, os.WriteFile(filepath.Join(dir, fmt.Sprintf("%04d.jsonl", rank)), text, 0o600))
	}
	return dir
}

type madeUpRank struct{ rank, worldSize, shards int }

func (m madeUpRank) edit(t testing.TB, line []byte) []byte {
	var l struct {
		Catalog *record.Catalog `json:"catalog,omitempty"`
		Pass    *record.Pass    `json:"pass,omitempty"`
		Update  *record.Update  `json:"update,omitempty"`
	}
	must(t, json.Unmarshal(line, &l))
	switch {
	case l.Catalog != nil:
		s := &l.Catalog.Setting
		s.Rank, s.WorldSize, s.Mesh.Shards = m.rank, m.worldSize, m.shards
		for _, w := range l.Catalog.Weights {
			if w.Initial = m.part(w.Initial); m.shards > 1 {
				w.Shard = &record.Shard{Part: m.rank % m.shards, Held: append([]int{}, lists.Filter(lists.Range(0, len(w.Initial)), m.holds)...)}
			}
		}
	case l.Pass != nil:
		m.editPass(l.Pass)
	case l.Update != nil:
		for _, tensor := range l.Update.Tensors {
			m.editTensor(tensor)
		}
	default:
		return line
	}
	edited, err := json.Marshal(l)
	must(t, err)
	return append(edited, '\n')
}

// editPass gives the rank rows and samples of its own.
func (m madeUpRank) editPass(pass *record.Pass) {
	for i := range pass.Rows {
		pass.Rows[i] += int64(m.rank)
	}
	for _, tokens := range pass.Tokens {
		for start := 0; start < len(tokens.IDs); start += tokens.Length {
			tokens.IDs[start] += 100 * m.rank
		}
	}
	*pass.Indices += int64(m.rank)
	pass.Packed.Added[0] *= 1 + 1e-6*float32(m.rank)
	for i := range pass.Packed.Weights {
		pass.Packed.NormsBefore[i] *= float32(m.shareOfNorm())
		pass.Packed.NormsAfter[i] *= float32(m.shareOfNorm())
	}
}

func (m madeUpRank) editTensor(t *record.UpdatedTensor) {
	t.Gradient = m.part(t.Gradient)
	for _, norm := range []*record.Number{t.GradientNorm, t.NormLeft, &t.Norm} {
		*norm *= m.shareOfNorm()
	}
	for _, s := range []*record.State{&t.Before, &t.After} {
		s.Values = m.part(s.Values)
		for name, moment := range s.Moments {
			s.Moments[name] = m.part(moment)
		}
	}
}

func (m madeUpRank) shareOfNorm() record.Number {
	return record.Number(1 / math.Sqrt(float64(m.shards)))
}

func (m madeUpRank) holds(place int) bool { return place%m.shards == m.rank%m.shards }

func (m madeUpRank) part(sample record.Floats) record.Floats {
	for place := range sample {
		if !m.holds(place) {
			sample[place] = 0
		}
	}
	return sample
}
