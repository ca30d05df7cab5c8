package ordered

import (
	"reflect"
	"testing"
)

func TestJSONKeepsTheOrderOfKeysAndTheTypeOfNumbers(t *testing.T) {
	got, err := ParseJSON([]byte(`{"b": 1, "a": [1.0, null, {}]}`))
	if want := (Map{{"b", 1}, {"a", []any{1.0, nil, Map{}}}}); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, %v", got, err)
	}
}

func TestEditsLeaveTheOriginalAlone(t *testing.T) {
	m := append(make(Map, 0, 4), Item{"b", 1}, Item{"a", 2})
	got := []Map{m.With("b", 3), m.With("c", 4), m.With("d", 5), m.Without("b"), m}
	want := []Map{{{"b", 3}, {"a", 2}}, {{"b", 1}, {"a", 2}, {"c", 4}}, {{"b", 1}, {"a", 2}, {"d", 5}}, {{"a", 2}}, {{"b", 1}, {"a", 2}}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
}
