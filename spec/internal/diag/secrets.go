package diag

import (
	"cmp"
	"reflect"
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
}

// Add takes each line of a secret on its own, since output may be cut between lines, and as quoting spells it.
func (s *Secrets) Add(secret string) {
	s.adding.Lock()
	defer s.adding.Unlock()
	for line := range strings.Lines(secret) {
		if line = strings.TrimSpace(line); line != "" {
			quoted := strconv.Quote(line)
			s.texts = append(s.texts, line, quoted[1:len(quoted)-1])
		}
	}
	// A secret that starts with another must be replaced whole.
	slices.SortFunc(s.texts, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
}

// Redact rewrites every string that can be reached from a pointer, so that a field added later cannot leak.
func (s *Secrets) Redact(pointer any) {
	var pairs []string
	for _, text := range s.texts {
		pairs = append(pairs, text, Hidden)
	}
	if pairs != nil {
		rewrite(reflect.ValueOf(pointer), strings.NewReplacer(append([]string{Hidden, Hidden}, pairs...)...))
	}
}

func rewrite(v reflect.Value, replacer *strings.Replacer) {
	switch v.Kind() {
	case reflect.String:
		if v.CanSet() && v.Type() == reflect.TypeFor[string]() { // named types are enumerations
			v.SetString(replacer.Replace(v.String()))
		}
	case reflect.Pointer:
		rewrite(v.Elem(), replacer)
	case reflect.Struct:
		for _, field := range v.Fields() {
			rewrite(field, replacer)
		}
	case reflect.Slice:
		for _, element := range v.Seq2() {
			rewrite(element, replacer)
		}
	case reflect.Map:
		rewritten := func(entry reflect.Value) reflect.Value {
			copied := reflect.New(entry.Type()).Elem()
			copied.Set(entry)
			rewrite(copied, replacer)
			return copied
		}
		for _, key := range v.MapKeys() {
			value := rewritten(v.MapIndex(key))
			v.SetMapIndex(key, reflect.Value{})
			v.SetMapIndex(rewritten(key), value)
		}
	}
}
