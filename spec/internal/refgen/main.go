// Command refgen writes the language reference from the schema.
package main

//go:generate go run .

import (
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/spec/internal/funcs"
	"github.com/trainspec/trainspec/spec/internal/schema"
)

const pagePath = "../../../docs/reference.md"

func main() {
	if err := os.WriteFile(pagePath, []byte(render()), 0o644); err != nil {
		log.Fatal(err)
	}
}

type page struct {
	strings.Builder
	written map[*schema.Block]bool
}

func (p *page) line(format string, args ...any) { fmt.Fprintf(p, format+"\n", args...) }

func render() string {
	p := &page{written: map[*schema.Block]bool{}}
	p.line("# Language reference\n")
	p.line("Every block, setting, result and function. [The language](language.md) explains how they fit together.")
	p.line("`go generate ./spec/...` writes this page from the schema in `spec/internal/schema`.")
	p.line("\nEvery check, and every block within `run`, also takes `enabled = false`, which switches it off.")
	p.block(schema.File, "##")
	p.line("\n## Results\n\nEach is read as `run.NAME.RESULT`, and has the same name in `--json`.")
	p.fields(schema.Results, "")
	p.line("\n## Surroundings\n\nEach is looked up only if a suite reads it. `validate` and editors leave them unknown.")
	p.fields(schema.Device, "device.")
	p.fields(schema.Python, "python.")
	p.line("\n## Job\n\nA trainer block reads each setting of the run by its name, as in `job.seed` and `job.lora.r`. An unset one is `null`. It also reads these.")
	p.fields(schema.JobExtras, "job.")
	p.functions()
	return p.String()
}

func (p *page) block(block *schema.Block, heading string) {
	p.written[block] = true
	p.line("\n%s %s\n\n%s", heading, block.Name, block.Doc)
	if block == schema.Recipe {
		return // its settings stand under run
	}
	p.attrs(block)
	var links []string
	for _, child := range block.Blocks {
		links = append(links, fmt.Sprintf("[%s](#%[1]s)", child.Name))
	}
	if links != nil {
		p.line("\nIt holds these blocks: %s.", strings.Join(links, ", "))
	}
	if block != schema.File {
		heading += "#"
	}
	for _, child := range block.Blocks {
		if !p.written[child] {
			p.block(child, heading)
		}
	}
}

func (p *page) attrs(block *schema.Block) {
	p.line("\n| setting | takes | default | meaning |\n|---|---|---|---|")
	for _, attr := range append([]*schema.Attr{block.Free}, block.Attrs...) {
		if attr != nil && attr.Name != "enabled" {
			p.line("| `%s` | %s | %s | %s |", attr.Name, attr.Takes(), attr.Fallback(), attr.Meaning())
		}
	}
}

func (p *page) fields(fields []schema.Field, prefix string) {
	p.line("\n| name | type | meaning |\n|---|---|---|")
	for _, field := range fields {
		p.line("| `%s%s` | %s | %s |", prefix, field.Name, field.Holds(), field.Doc)
		for _, inner := range field.Fields {
			p.line("| `%s%s.%s` | %s | %s |", prefix, field.Name, inner.Name, inner.Holds(), inner.Doc)
		}
	}
}

func (p *page) functions() {
	p.line("\n## Functions\n\n| function | gives |\n|---|---|")
	own := funcs.Own("")
	for _, name := range slices.Sorted(maps.Keys(own)) {
		p.line("| `%s` | %s |", funcs.Signature(name, own[name]), own[name].Description())
	}
	p.line("\nThese work as in Terraform: `%s`.", strings.Join(slices.Sorted(maps.Keys(funcs.Standard)), "`, `"))
}
