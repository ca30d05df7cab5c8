package metrics

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

func compilePattern(pattern string) (*regexp.Regexp, error) {
	compiled, err := regexp.Compile(pattern)
	if err == nil && !slices.ContainsFunc(compiled.SubexpNames(), func(name string) bool { return name != "" }) {
		return nil, errors.New(`the pattern needs a named group, such as (?P<loss>\S+)`)
	}
	return compiled, err
}

// readMatches makes a record of each match within a line. Progress bars end theirs with a bare CR.
func readMatches(text []byte, s source) (points []point, err error) {
	for line := range strings.FieldsFuncSeq(string(text), func(c rune) bool { return c == '\n' || c == '\r' }) {
		for _, match := range s.pattern.FindAllStringSubmatch(line, -1) {
			row := record{}
			for i, tag := range s.pattern.SubexpNames() {
				if tag != "" && match[i] != "" {
					row[tag] = match[i]
				}
			}
			more, err := row.points(s.stepTags)
			if err != nil {
				return nil, err
			}
			points = append(points, more...)
		}
	}
	return points, nil
}
