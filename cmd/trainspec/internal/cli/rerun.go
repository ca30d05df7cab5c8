package cli

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/spec"
)

// rerunner gives the shell command that runs one case as this invocation did.
func (f suiteFlags) rerunner(plan *spec.Plan) func(*spec.Case) string {
	var flags []string
	for _, name := range slices.Sorted(maps.Keys(f.vars)) {
		flags = append(flags, "--var", name+"="+f.vars[name])
	}
	if f.device.String() != devices[0] {
		flags = append(flags, "--device", f.device.String())
	}
	// Quoting would hide a secret from a later search for it.
	plan.Redact(&flags)
	return func(c *spec.Case) string {
		file, name := c.Location.File, c.Name
		plan.Redact(&name)
		if strings.HasPrefix(file, "-") {
			file = "./" + file
		}
		words := append([]string{"trainspec", "run", file, "--filter", "^" + regexp.QuoteMeta(name) + "$"}, flags...)
		return strings.Join(lists.Map(words, shellQuote), " ")
	}
}

var plainWord = regexp.MustCompile(`^[\w./=,:+-]+$`)

func shellQuote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
