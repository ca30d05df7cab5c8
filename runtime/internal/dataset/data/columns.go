package data

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/trainspec/trainspec/runtime/internal/dataset/ordered"
	"github.com/trainspec/trainspec/runtime/job"
)

const maxNamesShown = 20

// columns applies a dataset's columns and ignore_columns. It is safe for concurrent use.
type columns struct {
	spec   *job.Dataset
	mapped []string      // the keys of spec.Columns
	found  []atomic.Bool // whether any row has had the column of each
}

func newColumns(spec *job.Dataset) *columns {
	return &columns{spec, slices.Sorted(maps.Keys(spec.Columns)), make([]atomic.Bool, len(spec.Columns))}
}

// apply also names the columns that a mapped one has taken the place of.
func (c *columns) apply(row object) (result object, displaced []string) {
	if len(c.mapped)+len(c.spec.IgnoreColumns) == 0 {
		return row, nil
	}
	used := make([]bool, len(row))
	for _, name := range c.spec.IgnoreColumns {
		if i := indexOf(row, name); i >= 0 {
			used[i] = true
		}
	}
	for n, field := range c.mapped {
		if i := indexOf(row, c.spec.Columns[field]); i >= 0 {
			result, used[i] = append(result, ordered.Item{Key: field, Value: row[i].Value}), true
			c.found[n].Store(true)
		}
	}
	for i, item := range row {
		switch {
		case used[i]:
		case c.spec.Columns[strings.ToLower(strings.TrimSpace(item.Name()))] == "":
			result = append(result, item)
		case isSet(item.Value):
			displaced = append(displaced, item.Name())
		}
	}
	return result, displaced
}

// checkFound fails if no row so far has had a column that the map names.
func (c *columns) checkFound() error {
	for n, field := range c.mapped {
		if !c.found[n].Load() {
			return fmt.Errorf("columns takes %s from %q, but no row has that column", field, c.spec.Columns[field])
		}
	}
	return nil
}

// unread names the columns that a format has passed over. One that the map asked for is an error.
func (c *columns) unread(row fields) (names []string, err error) {
	for _, item := range row.unread() {
		switch name := item.Name(); {
		case !isSet(item.Value):
		case c.spec.Columns[name] != "":
			return nil, fmt.Errorf("columns gives the field %q, which the %s format does not read in this row", name, c.spec.Format)
		default:
			names = append(names, name)
		}
	}
	return names, nil
}

// refuseOtherTasks stops rows that are meant for training of another kind than the format's.
func refuseOtherTasks(row fields, format string) error {
	refuse := func(name, reason string) error {
		return fmt.Errorf("the column %q %s; to train without it, list it in ignore_columns", name, reason)
	}
	if name := row.firstSet("images", "image", "pixel_values", "videos", "video", "audios", "audio"); name != "" {
		return refuse(name, "holds what trainspec cannot train on, which is anything but text")
	}
	if name := row.firstSet("chosen", "rejected", "chosen_ids", "rejected_ids"); name != "" && format != preferenceFormat {
		return fmt.Errorf(`the column %q is part of a pair of chosen and rejected answers; set format = "preference", or list it in ignore_columns`, name)
	}
	for _, name := range []string{"label", "kto_tag"} {
		// Elsewhere a label of 0 or 1, or one beside plain text, is a class.
		value := row.peek(name)
		_, isFlag := truth(value)
		isDigit := value == 0 || value == 1 || value == 0.0 || value == 1.0 || value == "0" || value == "1"
		if isFlag && format != "text" && (!isDigit || format == "completion" || name == "kto_tag") {
			return refuse(name, "marks answers as good or bad, as for KTO, which trainspec does not train by")
		}
	}
	return nil
}

// explain adds to a row's error that it lacks a column of the map, which is the likely cause.
func (c *columns) explain(err error, row object) error {
	for _, field := range c.mapped {
		if column := c.spec.Columns[field]; indexOf(row, column) < 0 {
			return fmt.Errorf("%w; columns takes %s from %q, which the row lacks", err, field, column)
		}
	}
	return err
}
