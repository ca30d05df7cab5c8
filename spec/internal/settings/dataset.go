package settings

import "regexp"

var datasetRules = []rule{revisionNeedsHubSource, sourceOrRows, splitIsWellFormed}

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

var splitSyntax = regexp.MustCompile(`^[\w.-]+(\[(-?\d+%?)?:(-?\d+%?)?\])?$`)

func splitIsWellFormed(r *Reader) *conflict {
	if split := r.Text("split"); !splitSyntax.MatchString(split) {
		return refuse("Invalid split", `%q is not a name with an optional slice, such as "train", "train[:10%%]" or "test[100:200]".`, split).at("split")
	}
	return nil
}
