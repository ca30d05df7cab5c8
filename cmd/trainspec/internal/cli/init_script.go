package cli

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"github.com/trainspec/trainspec/spec"
)

// scriptFormat takes the command and its directory.
//
//go:embed script.hcl.txt
var scriptFormat string

// scriptSpec is a spec for dir, which audits the command as it runs from the working directory.
func scriptSpec(command []string, dir string, variables *secretVariables) (string, error) {
	if len(command) == 0 || command[0] == "" {
		return "", errors.New("a command must follow --, as in: trainspec init -- python train.py")
	}
	here, hereErr := os.Getwd()
	there, thereErr := filepath.Abs(dir)
	back, backErr := filepath.Rel(there, here)
	problems := []error{hereErr, thereErr, backErr}
	escape := func(text string) string {
		value := cty.StringVal(text)
		if !utf8.ValidString(text) || value.AsString() != text {
			problems = append(problems, fmt.Errorf("a spec cannot hold %+q, because its text is UTF-8 in the normal form NFC", text))
		}
		quoted := string(hclwrite.TokensForValue(value).Bytes())
		return quoted[1 : len(quoted)-1]
	}
	secrets := spec.FindSecrets(command)
	var words []string
	for i, word := range command {
		template, done := "", 0
		for ; len(secrets) > 0 && secrets[0].Word == i; secrets = secrets[1:] {
			secret := secrets[0]
			template += escape(word[done:secret.Start]) + "${var." + variables.nameFor(secret.Name, word[secret.Start:secret.End]) + "}"
			done = secret.End
		}
		words = append(words, `"`+template+escape(word[done:])+`"`)
	}
	text := variables.blocks() + fmt.Sprintf(scriptFormat, "["+strings.Join(words, ", ")+"]", `"`+escape(back)+`"`)
	return string(hclwrite.Format([]byte(text))), errors.Join(problems...)
}

// secretVariables stand in a spec for the secrets of its command.
type secretVariables struct {
	environ  []string
	declared []secretVariable
}

type secretVariable struct{ name, env, value string }

// nameFor declares a variable. It reads an environment variable that holds the value now, or else one of its own name.
func (s *secretVariables) nameFor(name, value string) string {
	if i := slices.IndexFunc(s.declared, func(v secretVariable) bool { return v.value == value }); i >= 0 {
		return s.declared[i].name
	}
	if slices.ContainsFunc(s.declared, func(v secretVariable) bool { return v.name == name }) {
		name = fmt.Sprint(name, "_", len(s.declared)+1)
	}
	variable := secretVariable{name, strings.ToUpper(name), value}
	const shortestNotByChance = 6
	for _, entry := range s.environ {
		if env, held, _ := strings.Cut(entry, "="); held == value && len(value) >= shortestNotByChance {
			variable.env = env
		}
	}
	s.declared = append(s.declared, variable)
	return name
}

func (s *secretVariables) blocks() (text string) {
	for _, v := range s.declared {
		text += fmt.Sprintf("variable %q {\n  env = %s\n  sensitive = true\n}\n\n", v.name, hclwrite.TokensForValue(cty.StringVal(v.env)).Bytes())
	}
	return text
}
