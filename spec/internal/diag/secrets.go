package diag

import (
	"cmp"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Hidden stands in the place of a secret.
const Hidden = "(sensitive)"

// Secrets are texts that no report may show.
type Secrets struct {
	adding sync.Mutex
	texts  []string
	// words are too short to be hidden within others.
	words []string
}

// Add takes each line of a secret on its own, since output may be cut between lines, and as quoting spells it.
func (s *Secrets) Add(secret string) {
	s.adding.Lock()
	defer s.adding.Unlock()
	for line := range strings.Lines(secret) {
		if line = strings.TrimSpace(line); line != "" && !slices.Contains(s.texts, line) {
			quoted := strconv.Quote(line)
			s.texts = append(s.texts, line, quoted[1:len(quoted)-1])
		}
	}
	// A secret that starts with another must be replaced whole.
	slices.SortFunc(s.texts, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
}

// shortestGuess keeps what only might be a secret from hiding common words and numbers.
const shortestGuess = 6

var (
	secretName = regexp.MustCompile(`(?i)(^|_)(\w*(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|APIKEY)|CREDENTIALS?|PASS|PAT|AUTH)($|_)|_KEY(_ID)?$`)
	// These name where a secret is kept, or one of a tokenizer's tokens.
	plainName = regexp.MustCompile(`(?i)_(FILE|PATH|DIR|SOCK|URL)$|(^|_)(PAD|EOS|BOS|UNK|MASK|SEP|CLS)_TOKEN`)
)

// AddVariable takes an environment variable's value if it is named like a secret, and any password in a URL.
func (s *Secrets) AddVariable(name, value string) {
	if address, err := url.Parse(value); err == nil && address.User != nil {
		password, _ := address.User.Password()
		s.addGuess(password)
	}
	if secretName.MatchString(name) && !plainName.MatchString(name) {
		s.addGuess(value)
	}
}

// AddCommand takes the secrets among a command's words, however short they are.
func (s *Secrets) AddCommand(command []string) {
	for _, secret := range FindSecrets(command) {
		text := command[secret.Word][secret.Start:secret.End]
		if decoded, err := url.PathUnescape(text); err == nil {
			s.addGuess(decoded)
		}
		if s.addGuess(text); len(strings.TrimSpace(text)) < shortestGuess {
			s.adding.Lock()
			if word := boundaryAt(text[:1]) + regexp.QuoteMeta(strings.ToValidUTF8(text, "\uFFFD")) + boundaryAt(text[len(text)-1:]); !slices.Contains(s.words, word) {
				s.words = append(s.words, word)
			}
			s.adding.Unlock()
		}
	}
}

var wordCharacter = regexp.MustCompile(`\w`)

func boundaryAt(edge string) string {
	if wordCharacter.MatchString(edge) {
		return `\b`
	}
	return ""
}

// AddDerived takes a text that was made from a secret, unless it holds a known one whole.
func (s *Secrets) AddDerived(text string) {
	s.adding.Lock()
	known := slices.ContainsFunc(s.texts, func(secret string) bool { return strings.Contains(text, secret) })
	s.adding.Unlock()
	if !known {
		s.addGuess(text)
	}
}

func (s *Secrets) addGuess(text string) {
	for line := range strings.Lines(text) {
		if len(strings.TrimSpace(line)) >= shortestGuess {
			s.Add(line)
		}
	}
}

// Redact rewrites every string that can be reached from a pointer, so that a field added later cannot leak.
func (s *Secrets) Redact(pointer any) {
	var pairs []string
	s.adding.Lock()
	for _, text := range s.texts {
		pairs = append(pairs, text, Hidden)
	}
	words := strings.Join(s.words, "|")
	s.adding.Unlock()
	replacer := strings.NewReplacer(append([]string{Hidden, Hidden}, pairs...)...)
	if words != "" {
		whole := regexp.MustCompile(words)
		rewrite(reflect.ValueOf(pointer), func(text string) string { return whole.ReplaceAllLiteralString(replacer.Replace(text), Hidden) })
	} else if pairs != nil {
		rewrite(reflect.ValueOf(pointer), replacer.Replace)
	}
}

func rewrite(v reflect.Value, replace func(string) string) {
	switch v.Kind() {
	case reflect.String:
		if v.CanSet() && v.Type() == reflect.TypeFor[string]() { // named types are enumerations
			v.SetString(replace(v.String()))
		}
	case reflect.Pointer:
		rewrite(v.Elem(), replace)
	case reflect.Struct:
		for _, field := range v.Fields() {
			rewrite(field, replace)
		}
	case reflect.Slice:
		if v.Len() > 0 && (v.Index(0).CanFloat() || v.Index(0).CanInt()) {
			return // a curve may have millions
		}
		for _, element := range v.Seq2() {
			rewrite(element, replace)
		}
	case reflect.Map:
		rewritten := func(entry reflect.Value) reflect.Value {
			copied := reflect.New(entry.Type()).Elem()
			copied.Set(entry)
			rewrite(copied, replace)
			return copied
		}
		for _, key := range v.MapKeys() {
			value := rewritten(v.MapIndex(key))
			v.SetMapIndex(key, reflect.Value{})
			v.SetMapIndex(rewritten(key), value)
		}
	}
}
