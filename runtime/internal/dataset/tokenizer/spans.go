package tokenizer

// Span is a range of bytes in a text.
type Span struct{ Start, End int }

// EncodeSpans is Encode, and also says which tokens overlap any of the spans.
func (t *Tokenizer) EncodeSpans(text string, spans []Span) (ids []int32, inSpan []bool) {
	for part := range t.rawAdded.split(text) {
		first := len(ids)
		ids = t.appendPart(ids, text, part)
		inSpan = append(inSpan, make([]bool, len(ids)-first)...)
		for _, span := range spans {
			if max(span.Start, part.Start) < min(span.End, part.End) {
				t.mark(inSpan[first:], ids[first:], text, part, span)
			}
		}
	}
	return ids, inSpan
}

// mark flags those of a part's tokens that overlap span. Normalising moves offsets, so it measures in
// decoded bytes: a prefix decodes to the same length however its last tokens merge with what follows.
func (t *Tokenizer) mark(inSpan []bool, ids []int32, text string, p part, span Span) {
	decodedOffset := func(offset int) int {
		prefix := part{Span: Span{p.Start, offset}}
		return t.decodedLen(t.appendPart(nil, text, prefix))
	}
	start, end := 0, t.decodedLen(ids)
	if p.added == nil && span.Start > p.Start {
		start = decodedOffset(span.Start)
	}
	if p.added == nil && span.End < p.End {
		end = decodedOffset(span.End)
	}
	offset := 0
	for i, id := range ids {
		next := offset + len(t.texts[id])
		inSpan[i] = inSpan[i] || (offset < end && next > start)
		offset = next
	}
}

func (t *Tokenizer) decodedLen(ids []int32) int {
	n := 0
	for _, id := range ids {
		n += len(t.texts[id])
	}
	return n
}
