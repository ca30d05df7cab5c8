package data

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
)

// turn lists the positions of the tokens that lie wholly within the text of one question or answer.
type turn struct {
	isAnswer           bool
	supervised, masked []int
}

// turnsOf splits a sample at the markers of the chat template. It leaves out what comes before the first question.
func turnsOf(t *facts.Text, s facts.Sample) (turns []turn) {
	var text strings.Builder
	offsets := []int{0}
	for _, id := range s.IDs() {
		text.Write(t.Pieces[id])
		offsets = append(offsets, text.Len())
	}
	chat := t.Chat
	// The first question's marker is the end of the others', which also close an answer.
	opens := commonSuffix(chat.BeforeFirstQuestion, chat.BeforeQuestion)
	opens = strings.TrimPrefix(opens, chat.AfterLastAnswer)
	markers := []*regexp.Regexp{markerPattern(opens), markerPattern(chat.BeforeAnswer), markerPattern(chat.AfterLastAnswer, chat.BeforeQuestion)}
	if markers[0] == nil {
		return nil
	}
	for at, isAnswer := 0, false; ; isAnswer = !isAnswer {
		start, end := markers[0], markers[1]
		if isAnswer {
			start, end = markers[1], markers[2]
		}
		from := start.FindStringIndex(text.String()[at:])
		if from == nil {
			return turns
		}
		begin := at + from[1]
		if at = text.Len(); end.MatchString(text.String()[begin:]) {
			at = begin + end.FindStringIndex(text.String()[begin:])[0]
		}
		own := turn{isAnswer: isAnswer}
		for i, id := range s.IDs() {
			switch position := s.Start + i; {
			case i == 0 || offsets[i] < begin-1 || offsets[i+1] > at || offsets[i+1] <= begin || len(bytes.TrimSpace(t.Pieces[id])) == 0:
			case s.Row.Trains(position - 1):
				own.supervised = append(own.supervised, position)
			default:
				own.masked = append(own.masked, position)
			}
		}
		turns = append(turns, own)
	}
}

// markerPattern matches any of them, and lets spaces differ, since tokenizers drop and add those. It is nil for only spaces.
func markerPattern(markers ...string) *regexp.Regexp {
	var patterns []string
	for _, each := range markers {
		if bare := strings.Join(strings.Fields(strings.ToValidUTF8(each, "")), ""); bare != "" {
			patterns = append(patterns, strings.Join(lists.Map(strings.Split(bare, ""), regexp.QuoteMeta), `\s*`))
		}
	}
	if patterns == nil {
		return nil
	}
	return regexp.MustCompile(strings.Join(patterns, "|"))
}

func commonSuffix(a, b string) string {
	for a != "" && !strings.HasSuffix(b, a) {
		a = a[1:]
	}
	return a
}
