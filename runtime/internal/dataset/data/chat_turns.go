package data

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/dataset/jinja"
)

// The transformers driver's turns.py finds turns in the same way.

const blanks = " \t\r\n"

var (
	// endTag is a marker such as <|im_end|> that the tokenizer spells out, for want of a token.
	endTag    = regexp.MustCompile(`^<[^<>\s]{1,32}>`)
	openTag   = regexp.MustCompile(`<[^<>\s]{0,32}$`)
	firstWord = regexp.MustCompile(`^\s*\S*`)
)

// frame is what a template puts around a plain answer.
type frame struct {
	header  string
	prompts bool   // add_generation_prompt adds something
	ending  string // after the last answer
	closer  string // the end token of an earlier answer
	// closesTurns is false for a template with no end token, in which whatever
	// follows the assistant's text opens the next turn.
	closesTurns bool
}

func (t *chatTemplate) probeFrame() {
	question, answer := says(userRole, "?"), says(assistantRole, marker)
	_, ending, found := strings.Cut(t.probe(false, question, answer), marker)
	t.ending, t.closesTurns = ending, !found || t.endTokenLen(ending) > 0
	before, after, _ := strings.Cut(t.probe(false, question, answer, question), marker)
	if t.closesTurns {
		t.closer = after[:t.firstEndTokenLen(after)]
	}
	asked, prompted := t.probe(false, question), t.probe(true, question)
	if t.prompts = asked != prompted; t.prompts {
		before = before[:sharedStart(prompted, before)]
	}
	t.header = before[sharedStart(asked, before):]
}

// sharedStart is the length of what text starts with of lead. It does not end inside a tag, since all tags start alike.
func sharedStart(lead, text string) int {
	n := lists.CommonPrefixLen([]byte(lead), []byte(text[:min(len(text), len(lead))]))
	if n == len(lead) {
		return n
	}
	return n - len(openTag.FindString(text[max(0, n-40):n]))
}

// answerSpans gives, for each assistant turn, what it adds to the generation prompt, through its end token.
// The other turns' spans are empty.
func (t *chatTemplate) answerSpans(c conversation, text string) ([]jinja.Span, error) {
	spans, previousEnd := make([]jinja.Span, len(c.messages)), 0
	for i, m := range c.messages {
		if m.role != assistantRole {
			continue
		}
		start, found := t.startAfterPrompt(c, i, text)
		if !found || start < previousEnd {
			offset := strings.Index(text[previousEnd:], t.header)
			switch follows := i == 0 || c.messages[i-1].role == assistantRole; {
			case offset >= 0 && t.header != "":
				start = previousEnd + offset + len(t.header)
			case follows:
				start = previousEnd
			default:
				return nil, fmt.Errorf("cannot tell where turn %d starts in the chat template's text; mark the answers with {%% generation %%}", i+1)
			}
		}
		previousEnd = t.answerEnd(c, i, text, start)
		spans[i] = jinja.Span{Start: start, End: previousEnd}
	}
	return spans, nil
}

func (t *chatTemplate) startAfterPrompt(c conversation, i int, text string) (start int, found bool) {
	if i == 0 || c.messages[i-1].role == assistantRole {
		return 0, false
	}
	prompt, err := t.render(c.with(c.messages[:i]...), true)
	if start = len(prompt.Text); err != nil || !strings.HasPrefix(text, prompt.Text) {
		// The template rewrites earlier turns once there are later ones, so only what follows the last of them is compared.
		marked, at, anchored := t.anchor(c, i-1, text)
		prompt, _ = t.render(marked.with(marked.messages[:i]...), true)
		_, lead, shown := strings.Cut(prompt.Text, marker)
		if !anchored || !shown {
			return 0, false
		}
		start = at + sharedStart(lead, text[at:])
	}
	if !t.prompts && strings.HasPrefix(text[start:], t.header) {
		start += len(t.header)
	}
	return start, true
}

// anchor finds a place in text that lies within turn i. The marker goes after the first word,
// since templates trim a text and look at how it starts and ends.
func (t *chatTemplate) anchor(c conversation, i int, text string) (marked conversation, at int, found bool) {
	marked = c.edited(i, func(m *message) {
		if m.texts = slices.Clone(m.texts); len(m.texts) == 0 {
			m.texts = []string{""}
		}
		n := len(firstWord.FindString(m.texts[0]))
		m.texts[0] = m.texts[0][:n] + marker + m.texts[0][n:]
	})
	out, _ := t.render(marked, false)
	before, _, found := strings.Cut(out.Text, marker)
	return marked, len(before), found && strings.HasPrefix(text, before)
}

func (t *chatTemplate) answerEnd(c conversation, i int, text string, start int) int {
	soFar := text
	if i < len(c.messages)-1 {
		out, err := t.render(c.with(c.messages[:i+1]...), false)
		if soFar = out.Text; err != nil {
			soFar = strings.TrimSpace(c.messages[i].text()) + t.ending
		}
	}
	// A turn that ends otherwise than a plain answer, as a call may, keeps its own end token.
	body, plain := strings.CutSuffix(soFar, t.ending)
	if !plain {
		body = strings.TrimRight(body, blanks)
	}
	end := len(body)
	if end < start || !strings.HasPrefix(text, body) {
		limit := len(text)
		if next := slices.IndexFunc(c.messages[i:], func(m message) bool { return m.role != assistantRole }); next > 0 {
			if _, at, found := t.anchor(c, i+next, text); found && at >= start {
				limit = at
			}
		}
		closer := ""
		if plain && strings.Contains(text[start:limit], t.closer) {
			closer = t.closer
		}
		end = start + bestEnd(text[start:limit], body, closer)
	}
	if plain && t.closesTurns {
		end += t.endTokenLen(text[end:])
	}
	return end
}

// bestEnd is the first place before a closer where window ends most like body.
func bestEnd(window, body, closer string) (best int) {
	longest := -1
	for end := range len(window) + 1 {
		if strings.HasPrefix(window[end:], closer) {
			if n := commonSuffixLen(window[:end], body); n > longest {
				best, longest = end, n
			}
		}
	}
	return best
}

// endTokenLen is the length of the end token that text starts with, and of any blanks before it, or 0.
// If other tags lead straight on to the EOS, as in Cohere's turns, it reaches through that.
func (t *chatTemplate) endTokenLen(text string) int {
	first, eos := t.firstEndTokenLen(text), t.tok.SpecialTokens()["eos_token"]
	for end, n := first, first; n > 0 && eos != ""; end += n {
		if strings.HasSuffix(text[:end], eos) {
			return end
		}
		n = t.tagLen(text[end:])
	}
	return first
}

func (t *chatTemplate) firstEndTokenLen(text string) int {
	rest := strings.TrimLeft(text, blanks)
	if n := t.tagLen(rest); n > 0 {
		return len(text) - len(rest) + n
	}
	return 0
}

func (t *chatTemplate) tagLen(text string) int {
	if n := t.tok.LeadingSpecial(text); n > 0 {
		return n
	}
	return len(endTag.FindString(text))
}

// generatedBy shares the spans of generation tags out among the turns. A turn's share lasts until the next answer's starts.
func generatedBy(answers, generated []jinja.Span) [][]jinja.Span {
	shares, next := make([][]jinja.Span, len(answers)), math.MaxInt
	for i, answer := range slices.Backward(answers) {
		if answer == (jinja.Span{}) {
			continue
		}
		previousEnd, start := 0, answer.Start
		for _, earlier := range answers[:i] {
			previousEnd = max(previousEnd, earlier.End)
		}
		for _, g := range generated {
			if previousEnd <= g.Start && g.Start < start && start <= g.End { // the tags take in the header
				start = g.Start
			}
		}
		for _, g := range generated {
			if share := (jinja.Span{Start: max(g.Start, start), End: min(g.End, next)}); share.Start < share.End {
				shares[i] = append(shares[i], share)
			}
		}
		next = start
	}
	return shares
}

func commonSuffixLen(a, b string) int {
	n := 0
	for n < min(len(a), len(b)) && a[len(a)-1-n] == b[len(b)-1-n] {
		n++
	}
	return n
}
