package delimited

import (
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
)

func readAll(text string) (rows [][]string, lines []int, err error) {
	table, err := NewReader(strings.NewReader(text), []byte(text))
	for err == nil {
		var cells []string
		var line int
		if cells, line, err = table.Next(); err == nil {
			rows, lines = append(rows, cells), append(lines, line)
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return rows, lines, err
}

func TestEverySeparatorGivesTheSameRows(t *testing.T) {
	want := [][]string{{"id", "a; b"}, {"1", "x, y"}, {"2", ""}}
	for _, text := range []string{
		"\nid,\"a; b\"\n1,\"x, y\"\n,\n2,\n",
		"\nid, \"a; b\"\n1, \"x, y\"\n  \n2,\n",
		";\r\nid;\"a; b\"\r\n1;x, y\r\n;\r\n2;\r\n",
		"\nid\t\"a; b\"\n1\tx, y\n\t\n2\t",
		"\nid\ta; b\n1\tx, y\n\t\n2\t",
		"|\nid|\"a; b\"\n1|x, y\n\n2|\n",
	} {
		if rows, lines, err := readAll(text); err != nil || !reflect.DeepEqual(rows, want) || !reflect.DeepEqual(lines, []int{2, 3, 5}) {
			t.Errorf("%q: got %q at %v, %v", text, rows, lines, err)
		}
	}
}

func TestHeadersThatMislead(t *testing.T) {
	for text, want := range map[string][]string{
		"\ttext\n0\ta, b\n":            {"0", "a, b"}, // pandas leaves its index unnamed
		";text\n0;a, b\n":              {"0", "a, b"},
		"id;text;cost, net\n0;a;1,5\n": {"0", "a", "1,5"},
		"sep=;\nid;text\n0;a, b\n":     {"0", "a, b"},
	} {
		if rows, _, err := readAll(text); err != nil || len(rows) != 2 || !reflect.DeepEqual(rows[1], want) {
			t.Errorf("%q: got %q, %v", text, rows, err)
		}
	}
}

func FuzzRowsAreNeverBlank(f *testing.F) {
	f.Add("a;b\n;\n1;\"2\"\n")
	f.Fuzz(func(t *testing.T, text string) {
		rows, _, _ := readAll(text)
		for _, cells := range rows {
			if strings.TrimSpace(strings.Join(cells, "")) == "" {
				t.Errorf("got the row %q", cells)
			}
		}
	})
}
