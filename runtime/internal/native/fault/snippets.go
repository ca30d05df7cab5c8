package fault

import "fmt"

// Snippets are for a test that has a run named "a".

func probeSnippet(kind, needs string) string {
	return fmt.Sprintf("# run.a needs %s\nprobe %q {\n  run = run.a\n}", needs, kind)
}

func assertSnippet(condition string) string {
	return fmt.Sprintf("assert {\n  condition = %s\n}", condition)
}

// twinSnippet compares run.a with a run that differs in the given settings.
func twinSnippet(needs, settings, metrics string) string {
	return fmt.Sprintf(`# run.a needs %s
run "twin" {
  extends = run.a
%s
}
equivalent {
  baseline  = run.twin
  candidate = run.a
  metrics   = [%s]
}`, needs, settings, metrics)
}

const curves = `"loss", "grad_norm"`

var (
	accumulationSnippet = twinSnippet("rows of uneven lengths, micro_batch_size = 1 and gradient_accumulation_steps = 8",
		"\n  micro_batch_size            = 8\n  gradient_accumulation_steps = 1", curves)

	resumeSnippet = `# run.a needs a decaying rate, and save_steps set so that checkpoint 7 lies inside its second epoch
run "resumed" {
  extends     = run.a
  resume_from = run.a.checkpoints[7]
}
equivalent {
  baseline  = run.a
  candidate = run.resumed
  metrics   = ["loss", "learning_rate"]
}`
)

const oneRank = "  parallel {\n    enabled = false\n  }"
