package metrics

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// noStep is the step of a value that was logged without one.
const noStep = -1

// null is the text of JSON's null in a record.
const null = "null"

// errCutShort comes with all the points before a last record that is half written.
var errCutShort = errors.New("its last record is half written, and was left out")

// point is one logged value.
type point struct {
	tag   string
	step  int
	value float64
	// text is what was logged, if that is no number.
	text string
}

// record is the values that were logged together, as text.
type record map[string]string

// points lists a record's values, at the step that the first of stepTags in it gives.
func (r record) points(stepTags []string) ([]point, error) {
	step, err := r.step(stepTags)
	if err != nil {
		return nil, err
	}
	var points []point
	for _, tag := range slices.Sorted(maps.Keys(r)) {
		if text := strings.TrimSpace(r[tag]); text != "" {
			points = append(points, newPoint(tag, step, text))
		}
	}
	return points, nil
}

func (r record) step(tags []string) (int, error) {
	for _, tag := range tags {
		if text := strings.TrimSpace(r[tag]); text != "" && text != null {
			return parseStep(text)
		}
	}
	return noStep, nil
}

func parseStep(text string) (int, error) {
	step, err := strconv.ParseFloat(text, 64)
	if err != nil || step < 0 || step > 1<<53 || step != math.Trunc(step) {
		return 0, fmt.Errorf("the step %q is not a whole number", text)
	}
	return int(step), nil
}

func newPoint(tag string, step int, text string) point {
	value, err := strconv.ParseFloat(text, 64)
	if strings.EqualFold(text, "-nan") { // as C prints it
		value, err = math.NaN(), nil
	}
	if err != nil {
		return point{tag: tag, step: step, text: text}
	}
	return point{tag: tag, step: step, value: value}
}
