package record

import (
	"maps"

	"github.com/trainspec/trainspec/runtime/job"
)

// Process is all that one Python process has recorded.
type Process struct {
	PID int
	// IsWindow is set for a few steps of a real run, which has taken StepsBefore by then.
	IsWindow    bool
	StepsBefore int
	Setting
	// Weights are in the order of their numbers, by which other records refer to them.
	Weights []*Weight
	// HasOptimizer is set if one was seen to hold any of them.
	HasOptimizer bool

	// These are events, each list in its order.
	Calls       []*Calls
	Passes      []*Pass
	Clips       []*Clip
	Updates     []*Update
	Saves       []*Save
	Loads       []*Load
	Evaluations []*Evaluation
	events      int

	// Each is missing until its collector has answered. Workers is for a process that is a loader's worker.
	Checkpoints *Checkpoints
	Copies      *Copies
	Epochs      *Epochs
	Outputs     *Outputs
	Origins     *Origins
	Workers     []*Worker

	// Sampled holds the rows of all rollouts.
	Sampled     []*SampledRow
	Preferences []Preference

	Vocabulary Vocabulary
	// Pieces holds the text of each token that occurs. It is empty without a tokenizer.
	Pieces map[int][]byte

	// These are what the probes found. Each is missing unless its probe has answered.
	Leaks          map[Collector]*Leak
	GradientChecks *GradientChecks
	Influence      *Influence
	Compiled       []CompiledCall
	RateTrials     []RateTrial
	Replay         *Replay
	LayerReplays   []*LayerReplay
	Mixings        *Mixings
	Arguments      *Arguments
	Experiments    []*Experiment
	EvalDropout    *EvalDropout
	// Gaps says why a collector has no answer, or has stopped.
	Gaps map[Collector]string

	// Uploads were held back, and the trackers in Offline kept from their servers.
	Uploads []job.Upload
	Offline []string

	// Mutated is set once an injected fault has acted, Finished once the probes are done, and Stopped
	// once the process waits to be killed.
	ImportedTorch, Mutated, Finished, Stopped bool
	// LeftEpochs is set once trainspec has had the script leave its loop over the epochs. Recut is 0, or as its record says.
	LeftEpochs bool
	Recut      int
	// Lending is set once it has only its shards left to give, while another rank is probed.
	Lending bool
	// AwaitsHosts is set if it must live on while ranks under another audit are probed, and Released once they have been.
	AwaitsHosts, Released bool
	// HasRoom is set once its GPU could also hold the built-in trainer, for the Replay.
	HasRoom bool
	// Launch is nil without other ranks.
	Launch *Launch
	// Crash is nil unless an exception ended the process.
	Crash *Crash
	// Failure is the traceback of an error in the observer itself.
	Failure string
	Refusal string
}

func newProcess() *Process {
	return &Process{Setting: Setting{WorldSize: 1, Mesh: Mesh{Shards: 1}}, Pieces: map[int][]byte{}, Leaks: map[Collector]*Leak{}, Gaps: map[Collector]string{}}
}

// add takes a record in. A script can write anything into a recording, so one that rules rely on checks itself.
func (p *Process) add(record any) error {
	switch r := record.(type) {
	case *Calls:
		p.Calls, r.Event = append(p.Calls, r), p.nextEvent()
	case *Load:
		p.Loads, r.Event = append(p.Loads, r), p.nextEvent()
	case *Evaluation:
		p.Evaluations, r.Event = append(p.Evaluations, r), p.nextEvent()
	case *Origins:
		p.Origins = r
	case *Outputs:
		p.Outputs = r
	case *EvalDropout:
		p.EvalDropout = r
	case *Checkpoints:
		p.Checkpoints = r
	case *Preferences:
		p.Preferences = append(p.Preferences, r.Answers...)
	case *Worker:
		p.Workers = append(p.Workers, r)
	case *LayerReplay:
		p.LayerReplays = append(p.LayerReplays, r)
	case *Mixings:
		p.Mixings = r
	case *Arguments:
		p.Arguments = r
	case *Vocabulary:
		p.Vocabulary = *r
	case *Pieces:
		maps.Copy(p.Pieces, r.Text)
	case *Upload:
		p.Uploads = append(p.Uploads, job.Upload(*r))
	case *Offline:
		p.Offline = append(p.Offline, r.Tracker)
	case *Crash:
		p.Crash = r
	case *Failure:
		p.Failure = r.Traceback
	case *Refusal:
		p.Refusal = r.Reason
	default:
		return record.(interface{ addTo(*Process) error }).addTo(p)
	}
	return nil
}

// Event is a place in the order of what a process did.
type Event struct{ Order int }

// Time makes every record that holds an Event comparable by it.
func (e Event) Time() int { return e.Order }

func (p *Process) nextEvent() Event {
	p.events++
	return Event{p.events}
}
