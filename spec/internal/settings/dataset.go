package settings

import (
	"regexp"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
)

var datasetRules = []rule{revisionNeedsHubSource, sourceOrRows, splitIsWellFormed, eosNeedsText, subsetNeedsSource, pairsStayWhole, qwenNeedsChat}

func sourceOrRows(r *Reader) *conflict {
	switch source, rows := r.Has("source"), r.Has("rows"); {
	case r.Text("format") == "synthetic":
		return nil
	case source && rows:
		return refuse("Both source and rows", "A dataset takes its rows from one of them.").at("rows", "source")
	case !source && !rows:
		return refuse("Missing source", `A dataset needs source or rows, unless its format is "synthetic".`)
	}
	return nil
}

const splitPart = `\w+(\.\w+)*(\[(-?\d[\d_]*%?)?:(-?\d[\d_]*%?)?\])?`

var splitSyntax = regexp.MustCompile(`^` + splitPart + `( *\+ *` + splitPart + `)*$`)

func splitIsWellFormed(r *Reader) *conflict {
	if split := r.Text("split"); !splitSyntax.MatchString(split) {
		return refuse("Invalid split", `%q is not a name with an optional slice, such as "train", "train[:10%%]" or "test[100:200]".`, split).at("split")
	}
	return nil
}

func eosNeedsText(r *Reader) *conflict {
	if format := r.Text("format"); r.Has("append_eos") && r.Bool("append_eos") && (format == "tokens" || format == "synthetic") {
		return refuse("Setting does not apply", "Rows of the format %q are token ids already, and nothing is appended to them.", format).at("append_eos", "format")
	}
	return nil
}

func subsetNeedsSource(r *Reader) *conflict {
	if r.Has("subset") && !r.Has("source") {
		return refuse("Setting does not apply", "subset needs a source.").at("subset")
	}
	return nil
}

func pairsStayWhole(r *Reader) *conflict {
	switch {
	case r.Text("format") != "preference":
	case r.Bool("concatenate"):
		return refuse("Setting does not apply", "Preference pairs cannot be concatenated.").at("concatenate", "format")
	case r.Text("long_rows") == "split":
		return refuse("Setting does not apply", "Preference pairs cannot be split.").at("long_rows", "format")
	}
	return nil
}

func qwenNeedsChat(r *Reader) *conflict {
	if format := r.Text("format"); r.Text("chat_template") == "qwen" && (format == "completion" || format == "preference") {
		return refuse("Setting does not apply", `The "qwen" template is for the chat format. Use "chatml".`).at("chat_template", "format")
	}
	return nil
}

// pairsMixWithPairs is a run's rule, for its lists of datasets.
func pairsMixWithPairs(r *Reader) *conflict {
	for _, name := range []string{"dataset", "eval_dataset"} {
		if HasSeveral(r, name) && slices.ContainsFunc(r.values.Nested[name].Repeated, func(other *Values) bool {
			theirs := other.Read()
			return (theirs.Text("format") == "preference") != (r.Text(name+".format") == "preference") && theirs.Sure()
		}) {
			return refuse("Datasets do not go together", "Preference pairs cannot be joined with rows of another format.").at(name)
		}
	}
	return nil
}

// HasSeveral reports whether a run's dataset or eval_dataset is a list. Paths such as "dataset.format" then read its first.
func HasSeveral(run *Reader, name string) bool {
	return run.Has(name) && run.values.Nested[name] != nil && run.values.Nested[name].Repeated != nil
}

// Weighted is a copy of a dataset, for a list in which it has that weight, or 0.
func (v *Values) Weighted(weight float64) *Values {
	return &Values{Block: v.Block, Stated: v.Stated, Nested: v.Nested, Partial: v.Partial, weight: weight}
}

func deriveDataset(v *Values, dataset map[string]any) {
	if v.weight > 0 {
		dataset["weight"] = v.weight
	}
	if len(v.Repeated) > 0 {
		dataset["others"] = lists.Map(v.Repeated, (*Values).Encode)
	}
}
