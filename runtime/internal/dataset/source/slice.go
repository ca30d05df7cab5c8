package source

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/dataset/files"
)

var sliceSyntax = regexp.MustCompile(`^(\w+(?:\.\w+)*)(?:\[(?:(-?\d[\d_]*)(%?))?:(?:(-?\d[\d_]*)(%?))?\])?$`)

// slice is one term of a split setting, such as train[:10%]. Negative bounds count from the end.
type slice struct {
	split    string
	from, to int
	percent  bool
}

// parseSlices reads the syntax of Python's datasets, in which one % sign makes both bounds percentages.
func parseSlices(setting string) ([]slice, error) {
	var terms []slice
	for term := range strings.SplitSeq(setting, "+") {
		match := sliceSyntax.FindStringSubmatch(strings.TrimSpace(term))
		if match == nil {
			return nil, fmt.Errorf(`split %q is not of the form "train", "train[:100]" or "train[10%%:20%%]"`, setting)
		}
		s := slice{split: match[1], from: parseBound(match[2], 0), percent: match[3]+match[5] != ""}
		end := math.MaxInt
		if s.percent {
			end = 100
		}
		s.to = parseBound(match[4], end)
		if s.percent && (min(s.from, s.to) < -100 || max(s.from, s.to) > 100) {
			return nil, fmt.Errorf("split %q has a percentage beyond 100", setting)
		}
		terms = append(terms, s)
	}
	return terms, nil
}

func parseBound(digits string, absent int) int {
	if digits == "" {
		return absent
	}
	n, _ := strconv.Atoi(strings.ReplaceAll(digits, "_", "")) // on overflow, the nearest int serves
	return n
}

// bounds gives the slice as row numbers, for a split of total rows.
func (s slice) bounds(total int) (from, to int) {
	resolve := func(bound int) int {
		if s.percent {
			bound = int(math.RoundToEven(float64(bound*total) / 100))
		}
		if bound < 0 {
			bound += total
		}
		return max(bound, 0)
	}
	return resolve(s.from), resolve(s.to)
}

// Select yields the rows that a split setting names.
func Select(ctx context.Context, src Source, setting string) files.Records {
	return files.RecordsFrom(func(emit func(files.Record) bool) error {
		terms, err := parseSlices(setting)
		if err != nil {
			return err
		}
		for _, s := range terms {
			rows, err := src.rows(ctx, s.split)
			if err != nil {
				return fmt.Errorf("%s: %w", src, err)
			}
			if err := s.take(ctx, rows, emit); err != nil {
				return err
			}
		}
		return nil
	})
}

// take reads no further than it must, unless a bound depends on the number of rows.
func (s slice) take(ctx context.Context, rows files.Records, emit func(files.Record) bool) error {
	total := 0
	if s.percent || s.from < 0 || s.to < 0 {
		for _, err := range rows {
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
			total++
		}
	}
	from, to := s.bounds(total)
	if from >= to {
		return nil
	}
	n := 0
	for r, err := range rows {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if n++; (n > from && !emit(r)) || n == to {
			break
		}
	}
	return nil
}
