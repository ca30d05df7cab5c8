// Package reported finds the losses of evaluations in what a script has printed and logged, without being told where.
package reported

import (
	"bytes"
	"io"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/formats/delimited"
	"github.com/trainspec/trainspec/runtime/internal/formats/tensorboard"
)

// largestFile bounds what is read of each.
const largestFile = 16 << 20

// Number may be an evaluation's loss.
type Number struct {
	// Label is the text before it, or its tag or column.
	Label string
	Value float64
	// Rounding is how far it may lie from the value that it shows.
	Rounding float64
}

var (
	decimal      = regexp.MustCompile(`\d+\.(\d+)(?:[eE]([-+]?\d+))?`)
	ofEvaluation = regexp.MustCompile(`(?i)val|test|\bdev`)
	ofLoss       = regexp.MustCompile(`(?i)(loss|ppl|perplexity|mse|mae|nll|\bval\w*|\beval\w*)[^\d]{0,12}$`)
	ofOther      = regexp.MustCompile(`(?i)train|acc|time|second`)
	textFiles    = []string{".log", ".txt", ".out", ".json", ".jsonl"}
)

// Read passes over the files that are no logs, or that cannot be read.
func Read(paths []string) (numbers []Number) {
	for _, path := range paths {
		name, extension := filepath.Base(path), filepath.Ext(path)
		isEvents := strings.Contains(name, "tfevents")
		if !isEvents && extension != ".csv" && !slices.Contains(textFiles, extension) {
			continue
		}
		switch content := head(path); {
		case isEvents:
			numbers = append(numbers, inEvents(content)...)
		case extension == ".csv":
			numbers = append(numbers, inTable(content)...)
		default:
			numbers = append(numbers, InText(string(content))...)
		}
	}
	return numbers
}

func head(path string) []byte {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	content, _ := io.ReadAll(io.LimitReader(file, largestFile))
	return content
}

// InText finds the numbers that are labelled as a loss, on lines that speak of an evaluation.
func InText(text string) (numbers []Number) {
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		if !ofEvaluation.MatchString(line) {
			continue
		}
		from := 0
		for _, at := range decimal.FindAllStringSubmatchIndex(line, -1) {
			label := line[max(from, at[0]-32):at[0]]
			label = label[strings.LastIndexAny(label, ",|;{")+1:]
			value, err := strconv.ParseFloat(line[at[0]:at[1]], 64)
			exponent := 0
			if at[4] >= 0 {
				exponent, _ = strconv.Atoi(line[at[4]:at[5]])
			}
			if from = at[1]; err == nil && ofLoss.MatchString(label) && !ofOther.MatchString(label) {
				numbers = append(numbers, Number{strings.Trim(label, " \t\"':="), value, math.Pow10(exponent-(at[3]-at[2])) / 2})
			}
		}
	}
	return numbers
}

func inTable(content []byte) (numbers []Number) {
	content = bytes.TrimPrefix(content, []byte("\ufeff"))
	table, err := delimited.NewReader(bytes.NewReader(content), content)
	if err != nil {
		return nil
	}
	header, _, err := table.Next()
	for header = slices.Clone(header); err == nil; {
		var cells []string
		cells, _, err = table.Next()
		for i := range min(len(header), len(cells)) {
			numbers = append(numbers, InText(header[i]+" "+cells[i])...)
		}
	}
	return numbers
}

func inEvents(content []byte) (numbers []Number) {
	scalars, _, _ := tensorboard.Read(bytes.NewReader(content))
	for _, each := range scalars {
		numbers = append(numbers, InText(each.Tag+" "+strconv.FormatFloat(each.Value, 'e', 7, 64))...)
	}
	return numbers
}
