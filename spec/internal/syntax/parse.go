package syntax

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxSyntaxErrors is for one file: later errors mostly follow from the first.
const maxSyntaxErrors = 3

var lineEndings = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// ReadFile returns a spec file's text, normalised.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return Normalize(file)
}

// Normalize drops a byte order mark and turns every line ending into LF, so that a heredoc means the same on every system.
func Normalize(r io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("a spec holds at most %d MiB; move inline rows to a data file", maxFileBytes>>20)
	}
	return []byte(lineEndings.Replace(string(text))), err
}

// Parse returns as much of the file as could be read.
func Parse(name string, text []byte) (*hclsyntax.Body, hcl.Diagnostics) {
	tokens, _ := hclsyntax.LexConfig(text, name, hcl.InitialPos) // ParseConfig repeats its diagnostics
	if problems := checkLimits(tokens); problems != nil {
		return &hclsyntax.Body{}, problems
	}
	file, problems := hclsyntax.ParseConfig(text, name, hcl.InitialPos)
	return file.Body.(*hclsyntax.Body), problems[:min(len(problems), maxSyntaxErrors)]
}

// ParseValue parses an expression that was given outside any file.
func ParseValue(text string) (hclsyntax.Expression, hcl.Diagnostics) {
	tokens, _ := hclsyntax.LexExpression([]byte(text), "", hcl.InitialPos) // as in Parse
	if problems := checkLimits(tokens); problems != nil {
		return nil, problems
	}
	return hclsyntax.ParseExpression([]byte(text), "", hcl.InitialPos)
}
