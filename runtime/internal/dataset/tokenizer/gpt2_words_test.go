package tokenizer

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestGPT2WordsEqualThoseOfItsPattern(t *testing.T) {
	pattern, err := regexSplitter(`'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`, false)
	if err != nil {
		t.Fatal(err)
	}
	alphabet := []rune("    \n\t\r\v\x1c\u0085\u00a0\u2028\u3000\u200b\u0301\ufffd''''strevmldSé字7²Ⅷ.-😀")
	random := rand.New(rand.NewPCG(1, 2))
	for range 50_000 {
		text := make([]rune, random.IntN(10))
		for i := range text {
			text[i] = alphabet[random.IntN(len(alphabet))]
		}
		var got, want []string
		splitGPT2Words(string(text), func(word string) { got = append(got, word) })
		pattern(string(text), true, func(word string) { want = append(want, word) })
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
}
