// Package record is the schema of what the observer records inside a script, and its reader.
//
// A recording has a file for each Python process, with one record of JSON on each line. The structs of this package
// define the records for both sides: a test writes the observer's records.py from them.
//
// Every field must be present. It may be null if it is a pointer, if it has the tag `null:""`, or if the collector
// that its tag `by` names has reported a Gap. So a value that was not measured never reads as a zero.
package record

import (
	"fmt"

	"github.com/trainspec/trainspec/runtime/job"
)

// FormatVersion changes when a record changes its meaning.
const FormatVersion = 2

// Collector is a part of the observer that measures one thing, and can fail without the others.
type Collector string

// These follow the script as it trains.
const (
	OfCalls       Collector = "calls"
	OfTokens      Collector = "tokens"
	OfVocabulary  Collector = "vocabulary"
	OfGradients   Collector = "gradients"
	OfModes       Collector = "modes"
	OfUpdates     Collector = "updates"
	OfSchedule    Collector = "schedule"
	OfCheckpoints Collector = "checkpoints"
	OfLoading     Collector = "loading"
	OfCopies      Collector = "copies"
	OfRandomness  Collector = "randomness"
	OfEpochs      Collector = "epochs"
	OfEvaluations Collector = "evaluations"
	OfOrigins     Collector = "origins"
	OfOutputs     Collector = "outputs"
	OfRollouts    Collector = "rollouts"
	OfPreferences Collector = "preferences"
)

// These are probes: they run the model again, once the script has taken its steps.
const (
	OfFuture            Collector = "future"
	OfNeighbours        Collector = "neighbours"
	OfOwnToken          Collector = "own_token"
	OfCompiler          Collector = "compiler"
	OfRates             Collector = "rates"
	OfFiniteDifferences Collector = "finite_differences"
	OfInfluence         Collector = "influence"
	OfMixing            Collector = "mixing"
	OfArguments         Collector = "arguments"
	OfEvalDropout       Collector = "eval_dropout"
	OfExperiments       Collector = "experiments"
	OfReplay            Collector = "replay"
	OfLayers            Collector = "layers"
)

// line has exactly one of its fields.
type line struct {
	Header     *Header     `json:"header"`
	Window     *Window     `json:"window"`
	Milestone  *Milestone  `json:"milestone"`
	Gap        *Gap        `json:"gap"`
	Crash      *Crash      `json:"crash"`
	Failure    *Failure    `json:"failure"`
	Refusal    *Refusal    `json:"refusal"`
	Launch     *Launch     `json:"launch"`
	Catalog    *Catalog    `json:"catalog"`
	Vocabulary *Vocabulary `json:"vocabulary"`
	Pieces     *Pieces     `json:"pieces"`

	Calls  *Calls  `json:"calls"`
	Pass   *Pass   `json:"pass"`
	Clip   *Clip   `json:"clip"`
	Update *Update `json:"update"`
	Save   *Save   `json:"save"`
	Load   *Load   `json:"load"`

	Checkpoints *Checkpoints `json:"checkpoints"`
	Copies      *Copies      `json:"copies"`
	Outputs     *Outputs     `json:"outputs"`
	Origins     *Origins     `json:"origins"`
	Worker      *Worker      `json:"worker"`
	Epochs      *Epochs      `json:"epochs"`
	Evaluation  *Evaluation  `json:"evaluation"`
	Recut       *Recut       `json:"recut"`
	Rollout     *Rollout     `json:"rollout"`
	Preferences *Preferences `json:"preferences"`

	LateTokens        *LateTokens        `json:"late_tokens"`
	Leak              *Leak              `json:"leak"`
	GradientChecks    *GradientChecks    `json:"gradient_checks"`
	Influence         *Influence         `json:"influence"`
	CompiledGradients *CompiledGradients `json:"compiled_gradients"`
	RateTrials        *RateTrials        `json:"rate_trials"`
	Replay            *Replay            `json:"replay"`
	LayerReplay       *LayerReplay       `json:"layer_replay"`
	Mixings           *Mixings           `json:"mixings"`
	Arguments         *Arguments         `json:"arguments"`
	Experiment        *Experiment        `json:"experiment"`
	EvalDropout       *EvalDropout       `json:"eval_dropout"`

	Upload  *Upload  `json:"upload"`
	Offline *Offline `json:"offline"`
}

// Header is the first record of a file.
type Header struct {
	FormatVersion int `json:"format_version"`
	PID           int `json:"pid"`
}

func (h *Header) addTo(p *Process) error {
	if p.PID = h.PID; h.FormatVersion != FormatVersion {
		return fmt.Errorf("its format version is %d, and this trainspec reads %d", h.FormatVersion, FormatVersion)
	}
	return nil
}

// Window follows the header, if the recording is of a few steps of a real run.
type Window struct {
	// After counts the steps before it.
	After int `json:"after"`
}

// NeedsExperiment is the gap of each probe in a window.
const NeedsExperiment = "it takes an experiment, which only an audit makes"

func (w *Window) addTo(p *Process) error {
	p.IsWindow, p.StepsBefore, p.Stopped = true, w.After, true
	p.LeaveUnprobed(NeedsExperiment)
	return require(w.After >= 0, "a window begins before the run")
}

// LeaveUnprobed gives each probe that calls the model again a reason for having no answer.
func (p *Process) LeaveUnprobed(reason string) {
	for _, probe := range []Collector{OfFuture, OfNeighbours, OfOwnToken, OfRates, OfFiniteDifferences, OfMixing, OfArguments, OfEvalDropout, OfExperiments, OfReplay, OfLayers} {
		p.Gaps[probe] = reason
	}
}

// Milestone names one of the flags of Process.
type Milestone struct {
	Name string `json:"name"`
}

func (m *Milestone) addTo(p *Process) error {
	flag := map[string]*bool{
		"imported_torch": &p.ImportedTorch, "mutated": &p.Mutated, "finished": &p.Finished, "stopped": &p.Stopped, "left_epochs": &p.LeftEpochs,
		"lending": &p.Lending, "awaits_hosts": &p.AwaitsHosts, "released": &p.Released, "has_room": &p.HasRoom,
	}[m.Name]
	if flag == nil {
		return fmt.Errorf("there is no milestone %q", m.Name)
	}
	*flag = true
	return nil
}

// Gap says why a collector has no answer, or has stopped.
type Gap struct {
	Collector Collector `json:"collector"`
	Reason    string    `json:"reason"`
	// Traceback is for whoever reports a failure.
	Traceback string `json:"traceback"`
}

func (g *Gap) addTo(p *Process) error {
	p.Gaps[g.Collector] = g.Reason
	return require(g.Reason != "", "a gap has no reason")
}

// Crash is an exception that nothing caught.
type Crash struct {
	// Time is in seconds since 1970.
	Time    float64         `json:"time"`
	Message string          `json:"message"`
	At      *job.SourceLine `json:"at"`
}

// Failure is an error in a part of the observer that the audit cannot do without.
type Failure struct {
	Traceback string `json:"traceback"`
}

// Refusal says why a script cannot be watched.
type Refusal struct {
	Reason string `json:"reason"`
}

// Upload was held back.
type Upload job.Upload

// Offline names an experiment tracker that was kept from its server.
type Offline struct {
	Tracker string `json:"tracker"`
}
