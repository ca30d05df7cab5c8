package lsp

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/trainspec/trainspec/spec/internal/schema"
)

// cursor says where in the language a place lies. It is read from the tokens before the place,
// because a file that is being typed seldom parses.
type cursor struct {
	// blocks are the open ones, outermost first, with nil for one that the schema does not know.
	blocks []*schema.Block
	// test is the name of the enclosing test, if there is one.
	test string
	// statement holds the tokens since the attribute or block header began.
	statement hclsyntax.Tokens
	// brackets are the open ones of the statement, quotes included.
	brackets  []hclsyntax.TokenType
	inComment bool
}

var closers = map[hclsyntax.TokenType]hclsyntax.TokenType{
	hclsyntax.TokenOBrace: hclsyntax.TokenCBrace, hclsyntax.TokenOBrack: hclsyntax.TokenCBrack, hclsyntax.TokenOParen: hclsyntax.TokenCParen,
	hclsyntax.TokenOQuote: hclsyntax.TokenCQuote, hclsyntax.TokenOHeredoc: hclsyntax.TokenCHeredoc,
	hclsyntax.TokenTemplateInterp: hclsyntax.TokenTemplateSeqEnd, hclsyntax.TokenTemplateControl: hclsyntax.TokenTemplateSeqEnd,
}

func cursorAfter(text []byte) *cursor {
	c := &cursor{blocks: []*schema.Block{schema.File}}
	tokens, _ := hclsyntax.LexConfig(text, "", hcl.InitialPos) // errors are the diagnostics' business
	for _, token := range tokens {
		if token.Type != hclsyntax.TokenEOF {
			c.advance(token)
		}
	}
	return c
}

func (c *cursor) advance(token hclsyntax.Token) {
	endsLine := token.Type == hclsyntax.TokenNewline || token.Type == hclsyntax.TokenComment && token.Bytes[len(token.Bytes)-1] == '\n'
	c.inComment = token.Type == hclsyntax.TokenComment && !endsLine
	switch depth := len(c.brackets); {
	case depth > 0 && token.Type == closers[c.brackets[depth-1]]:
		c.brackets = c.brackets[:depth-1]
	case token.Type == hclsyntax.TokenOBrace && c.attrName() == "":
		c.enter()
	case closers[token.Type] != 0:
		c.brackets = append(c.brackets, token.Type)
	case token.Type == hclsyntax.TokenCBrace:
		// It closes the block even where a bracket was left open.
		c.blocks, c.statement, c.brackets = c.blocks[:max(1, len(c.blocks)-1)], nil, nil
	case endsLine && depth == 0:
		c.statement = nil
	case token.Type != hclsyntax.TokenComment:
		c.statement = append(c.statement, token)
	}
}

func (c *cursor) enter() {
	var block *schema.Block
	if c.block() != nil && len(c.statement) > 0 {
		block = c.block().Block(string(c.statement[0].Bytes))
	}
	if block == schema.Test && len(c.statement) > 1 {
		c.test = string(c.statement[1].Bytes)
	}
	c.blocks, c.statement = append(c.blocks, block), nil
}

func (c *cursor) block() *schema.Block { return c.blocks[len(c.blocks)-1] }

func (c *cursor) inTest() bool { return slices.Contains(c.blocks, schema.Test) }

// attrName is the attribute whose value the cursor is in, or "".
func (c *cursor) attrName() string {
	if len(c.statement) < 2 || c.statement[1].Type != hclsyntax.TokenEqual {
		return ""
	}
	return string(c.statement[0].Bytes)
}

func (c *cursor) inString() bool {
	depth := len(c.brackets)
	return depth > 0 && (c.brackets[depth-1] == hclsyntax.TokenOQuote || c.brackets[depth-1] == hclsyntax.TokenOHeredoc)
}

// scope is what the value of attr can see here.
func (c *cursor) scope(attr *schema.Attr) schema.Scope {
	scope := schema.ConstantScope
	for _, block := range c.blocks {
		if block != nil {
			scope = scope.Enter(block.Reads, c.inTest())
		}
	}
	return scope.Enter(attr.Reads, c.inTest())
}
