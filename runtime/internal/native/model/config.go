package model

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
)

// object is a JSON object: a config.json, or a part of one.
type object = map[string]any

// config reads typed settings, and collects what is wrong with them.
type config struct {
	values   object
	prefix   string
	problems *[]error
	// read holds the keys whose values have been asked for.
	read map[string]bool
}

func newConfig(values object) config {
	return config{values: values, problems: new([]error), read: map[string]bool{}}
}

func (c config) err() error { return errors.Join(*c.problems...) }

func (c config) complain(key, format string, args ...any) {
	*c.problems = append(*c.problems, fmt.Errorf("%q %s", c.prefix+key, fmt.Sprintf(format, args...)))
}

func (c config) has(key string) bool { return c.values[key] != nil }

// setting is the value of key, or fallback where that is absent or null.
func setting[T any](c config, key string, fallback T) T {
	if c.read[c.prefix+key] = true; !c.has(key) {
		return fallback
	}
	var value T
	text, _ := json.Marshal(c.values[key]) // it came from JSON
	if json.Unmarshal(text, &value) != nil {
		c.complain(key, "should be of type %T, not %s", value, text)
		return fallback
	}
	return value
}

// nullable is the zero value where the key is null, and fallback only where it is absent.
func nullable[T any](c config, key string, fallback T) T {
	if _, stated := c.values[key]; stated {
		fallback = *new(T)
	}
	return setting(c, key, fallback)
}

// positive reads a number that is 0 where there is none.
func (c config) positive(key string, fallback float64) float64 {
	value := nullable(c, key, fallback)
	if c.has(key) && value <= 0 {
		c.complain(key, "should be above 0, not %g", value)
	}
	return value
}

// required complains of a missing key.
func required[T any](c config, key string, standIn T) T {
	if !c.has(key) {
		c.complain(key, "is missing")
	}
	return setting(c, key, standIn)
}

// Sizes above these are refused before anything is allocated for them.
const (
	largestSize = 1 << 24
	mostLayers  = 1024
)

// size reads a required length.
func (c config) size(key string) int { return c.checkSize(key, required(c, key, 1), largestSize) }

// sizeOr reads an optional length.
func (c config) sizeOr(key string, fallback int) int {
	return c.checkSize(key, setting(c, key, max(1, fallback)), largestSize)
}

func (c config) checkSize(key string, n, limit int) int {
	if n < 1 || n > limit {
		c.complain(key, "should be from 1 to %d, not %d", limit, n)
		return 1
	}
	return n
}

// layers reads a count of layers, all of plain attention over heads of that size.
func (c config) layers(key string, headSize int) []layerKind {
	layers := make([]layerKind, c.checkSize(key, required(c, key, 1), mostLayers))
	for i := range layers {
		layers[i] = layerKind{mixer: globalAttention, scale: 1 / math.Sqrt(float64(headSize))}
	}
	return layers
}

// quotient is whole ÷ parts, which must leave nothing over.
func (c config) quotient(whole int, partsKey string, parts int) int {
	if whole%parts != 0 {
		c.complain(partsKey, "is %d, which does not divide %d", parts, whole)
	}
	return max(1, whole/parts)
}

func (c config) rate(key string, fallback float64) float64 {
	rate := setting(c, key, fallback)
	if rate < 0 || rate >= 1 {
		c.complain(key, "should be at least 0 and below 1, not %g", rate)
	}
	return rate
}

func (c config) activation(key, fallback string) string {
	name := setting(c, key, fallback)
	if activations[name] == nil {
		c.complain(key, "is %q, which is not implemented", name)
	}
	return name
}

// section reads a nested object, which may be absent.
func (c config) section(key string) config {
	return config{setting(c, key, object{}), c.prefix + key + ".", c.problems, c.read}
}

// only refuses a setting that we implement for one value alone. A nil value refuses any.
func (c config) only(key string, value any) {
	if c.has(key) && !reflect.DeepEqual(c.values[key], value) {
		text, _ := json.Marshal(c.values[key])
		c.complain(key, "is %s, which would change the numbers and is not implemented", text)
	}
}
