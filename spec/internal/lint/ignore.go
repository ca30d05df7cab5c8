package lint

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/trainspec/trainspec/spec/internal/diag"
)

// ignore silences a rule on a line.
type ignore struct {
	file string
	line int
	rule string
}

var ignoreComment = regexp.MustCompile(`(?:#|//)[ \t]*trainspec:ignore[ \t]+(\w+(?:,[ \t]*\w+)*)`)

// readIgnores finds the comments. One that is alone on its line applies to the next.
func readIgnores(diags *diag.Collector) map[ignore]bool {
	names := ruleNames()
	ignored := map[ignore]bool{}
	for file, text := range diags.Sources {
		for _, match := range ignoreComment.FindAllSubmatchIndex(text, -1) {
			before := text[:match[0]]
			line := bytes.Count(before, []byte("\n")) + 1
			at := hcl.Range{Filename: file, Start: hcl.Pos{Line: line, Byte: match[2]}, End: hcl.Pos{Line: line, Byte: match[3]}}
			if len(bytes.TrimSpace(before[bytes.LastIndexByte(before, '\n')+1:])) == 0 {
				line++
			}
			for name := range strings.SplitSeq(diags.Sources.Text(at), ",") {
				name = strings.TrimSpace(name)
				ignored[ignore{file, line, name}] = true
				if !slices.Contains(names, name) {
					diags.Add(at, diag.Diagnostic{Severity: diag.Warning, Summary: "Unknown lint rule", Detail: "No rule is called " + name + "." + diag.Suggest(name, names)})
				}
			}
		}
	}
	return ignored
}
