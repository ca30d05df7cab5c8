package lists

import (
	"reflect"
	"strconv"
	"strings"
	"testing"
)

// Callers rely on which empty results are nil, so the comparison tells the two apart.
func TestOperations(t *testing.T) {
	isEven := func(n int) bool { return n%2 == 0 }
	numbers := []int{3, 4, 3, 2}
	for name, c := range map[string]struct{ got, want any }{
		"Map":              {Map(numbers, strconv.Itoa), []string{"3", "4", "3", "2"}},
		"Map of none":      {Map(nil, strconv.Itoa), []string{}},
		"FlatMap":          {FlatMap([]string{"a b", "", "c"}, strings.Fields), []string{"a", "b", "c"}},
		"FlatMap to none":  {FlatMap([]string{""}, strings.Fields), []string(nil)},
		"Filter":           {Filter(numbers, isEven), []int{4, 2}},
		"Filter to none":   {Filter([]int{1}, isEven), []int(nil)},
		"Find":             {Find(numbers, isEven), 4},
		"Find none":        {Find([]int{1}, isEven), 0},
		"Count":            {Count(numbers, isEven), 2},
		"SortedSet":        {SortedSet(numbers), []int{2, 3, 4}},
		"Range":            {Range(5, 3), []int{5, 6, 7}},
		"CommonPrefixLen":  {CommonPrefixLen(numbers, []int{3, 4, 2}), 2},
		"a whole prefix":   {CommonPrefixLen(numbers, []int{3}), 1},
		"the list is kept": {numbers, []int{3, 4, 3, 2}},
	} {
		if !reflect.DeepEqual(c.got, c.want) {
			t.Errorf("%s: got %#v, want %#v", name, c.got, c.want)
		}
	}
}
