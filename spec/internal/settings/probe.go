package settings

import "github.com/trainspec/trainspec/spec/internal/diag"

// CheckProbe refuses a probe that would have nothing to examine in its run.
func CheckProbe(probe, run *Values, diags *diag.Collector) {
	r := run.Read()
	var lack string
	switch kind := probe.Block.Name; {
	case IsObserved(r) && kind != "export":
	case TrainerOf(r) != Native && kind == "export":
		lack = "the native trainer, whose model it can look into"
	case TrainerOf(r) != Native:
		lack = "the native trainer, or one with observe = true, whose model it can look into"
	case kind == "isolation" && !r.Bool("sample_packing"):
		lack = "sample_packing = true"
	case kind == "export" && !r.Has("export"):
		lack = "export"
	case kind == "frozen" && r.Value("max_steps") == 0:
		lack = "at least one step"
	}
	if own := probe.Read(); lack != "" && r.Sure() && own.Bool("enabled") {
		diags.Errorf(probe.Block.Header, "Nothing to probe", "This probe needs run %q to have %s.", run.Block.Name, lack)
	}
}
