package settings

import "regexp"

var datasetRules = []rule{revisionNeedsHubSource, sourceOrRows, splitIsWellFormed, eosNeedsText}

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
