package diag

import (
	"regexp"
	"slices"
	"strings"
)

// CommandSecret is a part of one of a command's words.
type CommandSecret struct {
	Word, Start, End int
	// Name is what the command calls it, in lower case and with underscores.
	Name string
}

const (
	namePattern = `[A-Za-z][\w.-]*`
	// Within a longer text, such as a shell's command, JSON or a URL's query, a value is quoted or ends at a separator.
	innerValuePattern = `(?:'([^']+)'|"([^"]+)"|([^\s'"&;,|(){}$][^\s'"&;,|(){}]*))`
)

var (
	option     = regexp.MustCompile(`^--?(` + namePattern + `)$`)
	assignment = regexp.MustCompile(`^(?:--?|\+*)(` + namePattern + `)=`)
	// A match of these ends where a value may start.
	innerName  = regexp.MustCompile(`(?:^|\s)--?(` + namePattern + `)\s+|(` + namePattern + `)(?:=|["']\s*:\s*|:\s+(?:Bearer |Basic )?)`)
	innerValue = regexp.MustCompile(`^` + innerValuePattern)
	urlSecret  = regexp.MustCompile(`://(?:[^\s/:@]*:([^\s/$][^\s/]*)|([\w-]{20,}))@`)
	// The tokens of Hugging Face, GitHub, GitLab and W&B say what they are.
	knownToken = regexp.MustCompile(`\b(hf_[A-Za-z0-9]{30,}|gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|wandb_v1_\w{30,})`)

	secretOption = regexp.MustCompile(`(token|secret|password|passwd|passphrase|credentials?|authorization|` +
		`(api|access|secret|private|license|auth|wandb|comet)_?key(_id)?|(^|_)(pass|pat|auth)|^key)$`)
	// These are a tokenizer's tokens, counts of them, switches and other options.
	plainOption = regexp.MustCompile(`(^|_)(pad|eos|bos|unk|mask|sep|cls|stop|start|end|special|image|video|audio|placeholder|initializer|class|instance)_token$`)
	plainValue  = regexp.MustCompile(`(?i)^(-.*|<.*>|\[.*\]|true|false|none|null|\s*)$`)
	number      = regexp.MustCompile(`^[\d.]+$`)
	// Options such as --label_key name a column. A key that opens a door has digits too.
	randomKey = regexp.MustCompile(`^\S*(\d\S*[A-Za-z]\S*\d|[A-Za-z]\S*\d\S*[A-Za-z]\S*\d)\S*$`)
)

// FindSecrets finds the values of options and variables that are named like secrets, and the passwords of URLs.
// They are in order, and do not overlap.
func FindSecrets(command []string) (found []CommandSecret) {
	for i, word := range command {
		var inWord []CommandSecret
		add := func(name string, start, end int) {
			if !slices.ContainsFunc(inWord, func(s CommandSecret) bool { return s.Start < end && start < s.End }) {
				inWord = append(inWord, CommandSecret{i, start, end, strings.ToLower(underscored(name))})
			}
		}
		if name := option.FindStringSubmatch(command[max(0, i-1)]); i > 0 && name != nil && isSecret(name[1], word) {
			add(name[1], 0, len(word))
		}
		// In "KEY=x python train.py", for a shell, the value ends before the word does.
		if name := assignment.FindStringSubmatch(word); name != nil && !isForShell(command, i) && isSecret(name[1], word[len(name[0]):]) {
			add(name[1], len(name[0]), len(word))
		}
		for _, match := range urlSecret.FindAllStringSubmatchIndex(word, -1) {
			start, end := matchedGroup(match)
			add("url_password", start, end)
		}
		for _, match := range innerName.FindAllStringSubmatchIndex(word, -1) {
			nameStart, nameEnd := matchedGroup(match)
			if value := innerValue.FindStringSubmatchIndex(word[match[1]:]); value != nil {
				start, end := matchedGroup(value)
				if text := word[match[1]+start : match[1]+end]; !strings.HasPrefix(text, "$") && isSecret(word[nameStart:nameEnd], text) {
					add(word[nameStart:nameEnd], match[1]+start, match[1]+end)
				}
			}
		}
		for _, match := range knownToken.FindAllStringIndex(word, -1) {
			add("token", match[0], match[1])
		}
		slices.SortFunc(inWord, func(a, b CommandSecret) int { return a.Start - b.Start })
		found = append(found, inWord...)
	}
	return found
}

var shellOption = regexp.MustCompile(`^-[a-z]*c$`)

func isForShell(command []string, i int) bool { return i > 0 && shellOption.MatchString(command[i-1]) }

// matchedGroup gives the bounds of the one group of a match that took part in it.
func matchedGroup(match []int) (start, end int) {
	i := 2 + slices.IndexFunc(match[2:], func(bound int) bool { return bound >= 0 })
	return match[i], match[i+1]
}

var underscored = strings.NewReplacer("-", "_", ".", "_").Replace

func isSecret(name, value string) bool {
	lower := strings.ToLower(underscored(name))
	switch {
	case plainValue.MatchString(value) || strings.Contains(value, "\x00") || plainOption.MatchString(lower):
		return false
	case number.MatchString(value) && strings.Contains(lower, "token"):
		return false
	case name == strings.ToUpper(name) && secretName.MatchString(name) && !plainName.MatchString(name):
		return true
	}
	return secretOption.MatchString(lower) || strings.HasSuffix(lower, "_key") && len(value) >= 16 && randomKey.MatchString(value)
}
