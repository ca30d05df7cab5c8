package syntax

import (
	"bytes"
	"fmt"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// The parser and the evaluator recurse, so these limits are checked on the flat list of tokens.
const (
	maxFileBytes      = 1 << 20
	maxNesting        = 64
	maxOperators      = 1000
	maxExponentDigits = 3
)

func checkLimits(tokens hclsyntax.Tokens) hcl.Diagnostics {
	// One count for each open bracket: the operators since the item began.
	operators := []int{0}
	for _, token := range tokens {
		top := len(operators) - 1
		switch token.Type {
		case hclsyntax.TokenOBrack, hclsyntax.TokenTemplateControl:
			operators[top]++
			operators = append(operators, 0)
		case hclsyntax.TokenOBrace, hclsyntax.TokenOParen, hclsyntax.TokenTemplateInterp, hclsyntax.TokenOQuote, hclsyntax.TokenOHeredoc:
			operators = append(operators, 0)
		case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCParen, hclsyntax.TokenTemplateSeqEnd, hclsyntax.TokenCQuote, hclsyntax.TokenCHeredoc:
			operators = operators[:max(top, 1)]
			continue
		case hclsyntax.TokenComma, hclsyntax.TokenEqual:
			operators[top] = 0
		case hclsyntax.TokenNumberLit:
			if e := bytes.IndexAny(token.Bytes, "eE"); e >= 0 && len(bytes.TrimLeft(token.Bytes[e+1:], "+-0")) > maxExponentDigits {
				return pastLimit(token, "Number out of range", "An exponent has at most %d digits.", maxExponentDigits)
			}
		case hclsyntax.TokenIdent, hclsyntax.TokenNewline, hclsyntax.TokenComment, hclsyntax.TokenQuotedLit, hclsyntax.TokenStringLit, hclsyntax.TokenColon:
		default:
			operators[top]++
		}
		if len(operators) > maxNesting+1 {
			return pastLimit(token, "Nested too deeply", "Blocks, brackets and strings nest at most %d deep.", maxNesting)
		}
		if operators[top] > maxOperators {
			return pastLimit(token, "Expression too long", "An expression chains at most %d operators.", maxOperators)
		}
	}
	return nil
}

func pastLimit(token hclsyntax.Token, summary, detail string, limit int) hcl.Diagnostics {
	return hcl.Diagnostics{{Severity: hcl.DiagError, Summary: summary, Detail: fmt.Sprintf(detail, limit), Subject: &token.Range}}
}
