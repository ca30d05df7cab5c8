package lsp

import (
	"path/filepath"
	"slices"

	"github.com/tliron/glsp"
	protocol "github.com/tliron/glsp/protocol_3_16"

	"github.com/trainspec/trainspec/spec/internal/diag"
	"github.com/trainspec/trainspec/spec/internal/eval"
	"github.com/trainspec/trainspec/spec/internal/lint"
	"github.com/trainspec/trainspec/spec/internal/syntax"
)

// publish validates every suite that has an open file, since an edit in one file can mend or break another.
func (s *server) publish(call *glsp.Context) error {
	byFile := map[string][]protocol.Diagnostic{}
	for path := range s.flagged {
		byFile[path] = []protocol.Diagnostic{}
	}
	var dirs []string
	for path := range s.open {
		byFile[path], dirs = []protocol.Diagnostic{}, append(dirs, filepath.Dir(path))
	}

	diags := diag.NewCollector(diag.Sources{})
	var suites []*syntax.Suite
	slices.Sort(dirs)
	for _, dir := range slices.Compact(dirs) {
		suites = append(suites, syntax.Load(syntax.Target{Dir: dir}, s.open, diags))
	}
	lint.Check(suites, eval.Cases(suites, eval.Inputs{Secrets: &diag.Secrets{}, Draft: true}, diags), diags)

	s.flagged = map[string]bool{}
	for _, d := range diags.List() {
		if at := d.Location; at != nil {
			byFile[at.File], s.flagged[at.File] = append(byFile[at.File], convert(d, diags.Sources[at.File])), true
		}
	}
	for path, found := range byFile {
		call.Notify(protocol.ServerTextDocumentPublishDiagnostics, protocol.PublishDiagnosticsParams{URI: s.uriOf(path), Diagnostics: found})
	}
	return nil
}

func convert(d diag.Diagnostic, text []byte) protocol.Diagnostic {
	at := d.Location
	converted := protocol.Diagnostic{
		Range:    protocol.Range{Start: positionOfColumn(text, at.Line, at.Column), End: positionOfColumn(text, at.EndLine, at.EndColumn)},
		Severity: new(protocol.DiagnosticSeverityError),
		Source:   new("trainspec"),
		Message:  d.Message(),
	}
	if d.Severity == diag.Warning {
		converted.Severity = new(protocol.DiagnosticSeverityWarning)
	}
	if d.Rule != "" {
		converted.Code = &protocol.IntegerOrString{Value: d.Rule}
	}
	return converted
}
