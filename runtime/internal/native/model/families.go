package model

import (
	"maps"
	"slices"
)

// Families lists the values of a config's model_type that Open knows.
func Families() []string { return slices.Sorted(maps.Keys(families)) }
