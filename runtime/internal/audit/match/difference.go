package match

// Kind is a way in which a script's sample differs from a row. The graver come later.
type Kind int

// These are conventions.
const (
	Cut         Kind = iota // at the longest length
	BlankMask               // a blank is supervised on one side only
	HeaderMask              // what opens an answer is supervised
	EdgeTokens              // blanks or spare end tokens, around a prompt or an answer
	SplitAtEdge             // the same text in other tokens, where a prompt meets its answer
	firstDoubtful
)

// These may be choices.
const (
	OtherSplit  Kind = firstDoubtful + iota // the same text in other tokens
	OtherBlanks                             // or special tokens, within a text
	OtherBOS
	Shortened     // to the longest length, but not at one end
	EarlierMasked // a whole answer, before one that is supervised
	TextLacksEnd
	firstWrong
)

// These are not.
const (
	DoubledBOS Kind = firstWrong + iota
	LacksEnd
	AnswerMasked
	PromptSupervised
	OtherText
)

// IsConvention holds for what trainers commonly differ in.
func (k Kind) IsConvention() bool { return k < firstDoubtful }

// IsWrong holds for what no one would intend.
func (k Kind) IsWrong() bool { return k >= firstWrong }

// Difference is a place at which a sequence leaves a row.
type Difference struct {
	Kind Kind
	// At is a position of the sequence.
	At int
	// Row is a sample of the dataset, or -1 if none is like the sequence, and RowAt a position of that.
	Row, RowAt int
}

// gravity is 0 for no differences.
func gravity(differences []Difference) (worst int) {
	for _, d := range differences {
		worst = max(worst, 1+int(d.Kind))
	}
	return worst
}

func isMilder(a, b []Difference) bool {
	return gravity(a) < gravity(b) || gravity(a) == gravity(b) && len(a) < len(b)
}

func areConventions(differences []Difference) bool { return gravity(differences) <= int(firstDoubtful) }
