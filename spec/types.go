package spec

import (
	"github.com/trainspec/trainspec/spec/internal/diag"
	"github.com/trainspec/trainspec/spec/internal/eval"
	"github.com/trainspec/trainspec/spec/internal/schema"
)

type (
	// Case is a test at one point of its matrix.
	Case = eval.Case
	// Axis is one coordinate of a case.
	Axis = eval.Axis
	// Run names a run of a case.
	Run = eval.Run
	// Results holds each finished run's results, as the JSON report writes them.
	Results = eval.Results
	// Assertion is an assert block, judged.
	Assertion = eval.Assertion
	// Equivalence is an equivalent block, ready to be judged.
	Equivalence = eval.Equivalence
	// Snapshot is a snapshot block, ready to be judged.
	Snapshot = eval.Snapshot
	// Comparison is what equivalent and snapshot blocks share.
	Comparison = eval.Comparison
	// Probe is a probe block.
	Probe = eval.Probe
	// Audit is an audit block.
	Audit = eval.Audit
	// Margin says by how much an inequality holds.
	Margin = eval.Margin
	// Device is what expressions read as device.*.
	Device = eval.Device

	// Diagnostic is one problem, with its place and snippet.
	Diagnostic = diag.Diagnostic
	// Diagnostics are problems in the order that they are shown.
	Diagnostics = diag.List
	// Severity says how grave a diagnostic is.
	Severity = diag.Severity
	// Location is a span of a file.
	Location = diag.Location
)

// The severities of diagnostics.
const (
	Error   = diag.Error
	Warning = diag.Warning
	Note    = diag.Note
)

// The guards on results that a test's allow can waive.
const (
	NonfiniteLoss      = schema.NonfiniteLoss
	NoSupervisedTokens = schema.NoSupervisedTokens
	UnmovedWeights     = schema.UnmovedWeights
	NoChecks           = schema.NoChecks
	NonfiniteGradient  = schema.NonfiniteGradient
	NonfiniteWeights   = schema.NonfiniteWeights
	MissingSteps       = schema.MissingSteps
	NotResumed         = schema.NotResumed
)

// Suggest is a sentence that offers the nearest choice, or "".
func Suggest(given string, choices []string) string { return diag.Suggest(given, choices) }

// Printable makes one line of users' text safe for a terminal.
func Printable(text string) string { return diag.Printable(text) }

// SparseLog is the usual reason why a trainer has not logged what it could.
const SparseLog = diag.SparseLog
