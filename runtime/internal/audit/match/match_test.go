package match

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/dataset/data"
	"github.com/trainspec/trainspec/runtime/internal/dataset/tokenizer"
	"github.com/trainspec/trainspec/runtime/job"
)

var specials = strings.NewReplacer("^", "<|im_start|>", "$", "<|endoftext|>")

// index reads rows in which «» surround supervised text, ^ is BOS and $ is EOS.
func index(t testing.TB, rows ...string) *Index {
	dir := t.TempDir()
	tok, err := tokenizer.ForModel(t.Context(), &job.Model{}, nil)
	if err == nil {
		tok, err = withBOS(t, tok, dir)
	}
	if err != nil {
		t.Fatal(err)
	}
	whole := &data.Whole{Headers: []string{"A: "}}
	for _, text := range rows {
		s := sequence(tok, text)
		labels := slices.Clone(s.IDs)
		for i, supervised := range s.Supervised {
			if !supervised {
				labels[i] = data.Ignore
			}
		}
		whole.Samples = append(whole.Samples, data.Sample{IDs: s.IDs, Labels: labels})
	}
	return NewIndex(whole, tok)
}

func withBOS(t testing.TB, tok *tokenizer.Tokenizer, dir string) (*tokenizer.Tokenizer, error) {
	const config = `{"bos_token": "<|im_start|>", "eos_token": "<|endoftext|>"}`
	if err := errors.Join(tok.Save(dir), os.WriteFile(filepath.Join(dir, "tokenizer_config.json"), []byte(config), 0o644)); err != nil {
		return nil, err
	}
	return tokenizer.ForModel(t.Context(), &job.Model{Tokenizer: dir}, nil)
}

// sequence takes a | at either end for a place where the script has run out of room.
func sequence(tok *tokenizer.Tokenizer, text string) Sequence {
	s := Sequence{Longest: 1000, FullAtStart: strings.HasPrefix(text, "|"), FullAtEnd: strings.HasSuffix(text, "|")}
	for i, span := range strings.Split(strings.ReplaceAll(specials.Replace(strings.Trim(text, "|")), "»", "«"), "«") {
		ids := tok.Encode(span)
		s.IDs, s.Supervised = append(s.IDs, ids...), append(s.Supervised, slices.Repeat([]bool{i%2 == 1}, len(ids))...)
	}
	if s.FullAtEnd {
		s.Longest = len(s.IDs)
	}
	return s
}

func TestDifferences(t *testing.T) {
	x := index(t,
		"^Q: red? A: «Yes.$»\n", "^Q: blue? A: «No, it is not.$»\nQ: why? A: «Because.$»\n",
		"^Q: same «text.$»", "^Q: same text«.$»", "^«A text$»", "^«A text that goes on$»", "^Q: what is the colour of grass? A: «It is green in spring.$»\n")
	for text, want := range map[string][]Kind{
		"^Q: red? A: «Yes.$»\n":                                       nil,
		"^«A text$^A text that goes on$»^Q: red? A: «Yes.$»\n":        nil,
		"^Q: same text«.$»^Q: same «text.$»":                          nil,
		"|«$»\n^Q: red? A: «Yes.$»\n^|":                               nil,
		"^«A text that g»|":                                           {Cut},
		"^Q: red? A: «Yes.»|":                                         {Cut},
		"|«is not.$»\nQ: wh|":                                         {Cut},
		"|«es.$»\n^«A text$»^Q: bl|":                                  {Cut, Cut},
		"^Q: red? A: «Yes.$\n»":                                       {BlankMask},
		"^Q: red? «A: Yes.$»\n":                                       {HeaderMask, BlankMask},
		"^Q: red? A: «Yes.$»":                                         {EdgeTokens},
		"^Q: red? A: «Yes.$»\n«$»":                                    {EdgeTokens},
		"^Q:  red? A: «Yes.$»\n":                                      {OtherBlanks},
		"Q: red? A: «Yes.$»\n":                                        {OtherBOS},
		"^Q: what is the A: «It is green»|":                           {Shortened},
		"^Q: blue? A: No, it is not.$\nQ: why? A: «Because.$»\n":      {EarlierMasked, BlankMask},
		"^«A text»^«A text that goes on$»":                            {TextLacksEnd},
		"^^Q: red? A: «Yes.$»\n":                                      {DoubledBOS},
		"^Q: red? A: «Yes.»\n":                                        {LacksEnd},
		"^Q: red? A: «Yes.»$\n":                                       {AnswerMasked},
		"^Q: red? A: Y«es.$»\n":                                       {AnswerMasked},
		"^Q: red? A: Yes.$\n":                                         {AnswerMasked},
		"^Q: blue? A: N«o, it is not.$»\nQ: why? A: «Because.$»\n":    {AnswerMasked},
		"^Q: blue? A: «No, it is not.$»\nQ: «why»? A: «Because.$»\n":  {PromptSupervised},
		"^«A text$»^Q: red«?» A: «Yes.$»\n":                           {PromptSupervised},
		"^Q: red? A: «Ye»":                                            {OtherText},
		"A: «Yes.$»\n":                                                {OtherText},
		"^Q: red? A: «No, it is not.$»\n":                             {OtherText},
		"^Q: red? A: «Yes.$»\n^«Nothing of the kind, in any of them»": {OtherText},
	} {
		var got []Kind
		for _, d := range x.compare(sequence(x.tok, text)) {
			got = append(got, d.Kind)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%q: got %v, want %v", text, got, want)
		}
	}
}

func TestOtherTextIsShownBesideTheNearestRow(t *testing.T) {
	x := index(t, "Be kind. Q: how tall is an old oak? A: «Thirty metres.$»", "Be kind. Q: how deep is the North Sea? A: «Not very.$»")
	for text, want := range map[string]Difference{
		"Be kind. Q: how deep is the North Sea? A: «Not much.$»": {OtherText, 46, 1, 46},
		"Q: how deep is the North Sea? Answer: «Not very.$»":     {OtherText, 0, 1, 0},
		"«Quite another matter altogether.$»":                    {OtherText, 0, -1, 0},
	} {
		if got := x.compare(sequence(x.tok, text)); len(got) != 1 || got[0] != want {
			t.Errorf("%q: got %v, want %v", text, got, want)
		}
	}
}

// The rows are of a few words, so that many start, end or lie within others.
func TestAnyWindowOfAnyOrderMatchesAndAFlippedMaskDoesNot(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	words := func() (text string) {
		for range 1 + rng.IntN(4) {
			text += []string{"a", "ab", "b ", "c\n"}[rng.IntN(4)]
		}
		return text
	}
	var rows []string
	for range 40 {
		rows = append(rows, fmt.Sprintf("^q%s:«%s!$»\n", words(), words()))
	}
	x := index(t, rows...)
	for range 500 {
		rng.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
		s := sequence(x.tok, "|"+strings.Join(rows, "")+"|")
		start, length := rng.IntN(100), 2+rng.IntN(80)
		s.IDs, s.Supervised, s.Longest = s.IDs[start:start+length], s.Supervised[start:start+length], length
		if found := x.compare(s); gravity(found) > 1+int(Cut) {
			t.Fatalf("%q: %v", x.Decode(s.IDs), found)
		}
		if at := slices.Index(s.IDs[1:], 'q') + 1; at > 0 {
			if s.Supervised[at] = true; gravity(x.compare(s)) != 1+int(PromptSupervised) {
				t.Fatalf("%q, supervised at %d: %v", x.Decode(s.IDs), at, x.compare(s))
			}
		}
	}
}

func FuzzCompare(f *testing.F) {
	x := index(f, "^Q: red? A: «Yes.$»\n", "^Q: a A: «b$»\nQ: c A: «d$»\n", "«a b»", " \n«$»")
	f.Add("|«es.$»\n^Q: a|")
	f.Fuzz(func(t *testing.T, text string) {
		s := sequence(x.tok, text)
		for _, d := range x.compare(s) {
			if d.At < 0 || d.At > len(s.IDs) || d.Row >= 0 && (d.RowAt < 0 || d.RowAt > len(x.Samples[d.Row].IDs)) {
				t.Errorf("%+v is no place", d)
			}
		}
	})
}
