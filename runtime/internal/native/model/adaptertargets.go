package model

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// checkAdapterTargets complains of a tensor that the config does not choose, since PEFT would leave it out.
func checkAdapterTargets(c config, tensorNames []string) {
	targeted, excluded, inLayers := readModules(c, "target_modules", true), readModules(c, "exclude_modules", false), readLayers(c)
	for _, name := range tensorNames {
		module, adapted := strings.CutSuffix(strings.TrimPrefix(name, AdapterPrefix), ".lora_A.weight")
		var key string
		switch {
		case !adapted:
			continue
		case excluded(module):
			key = "exclude_modules"
		case !targeted(module):
			key = "target_modules"
		case !inLayers(module) && !slices.Contains(oneOrMany[string](c, "target_modules"), module):
			key = "layers_to_transform"
		default:
			continue
		}
		c.complain(key, "leaves out %q, so peft would not load its saved tensors; correct this field, or remove them from %s", module, AdapterFile)
		return
	}
}

// readModules reads a list of names' ends, or a pattern for whole names. Where the field cannot tell, every module gets fallback.
func readModules(c config, key string, fallback bool) func(module string) bool {
	entries := oneOrMany[string](c, key)
	if _, isPattern := c.values[key].(string); !isPattern && len(entries) > 0 {
		return func(module string) bool {
			return slices.ContainsFunc(entries, func(entry string) bool { return namesModule(entry, module) })
		}
	}
	if len(entries) == 1 && !strings.EqualFold(entries[0], "all-linear") {
		// Go lacks Python's lookarounds. The tensors are then the only record of what the pattern chose.
		if pattern, err := regexp.Compile("^(?:" + entries[0] + ")$"); err == nil {
			return pattern.MatchString
		}
	}
	return func(string) bool { return fallback }
}

var layerNumber = regexp.MustCompile(`\.(\d+)\.`)

func readLayers(c config) func(module string) bool {
	layers := oneOrMany[int](c, "layers_to_transform")
	oneOrMany[string](c, "layers_pattern") // names the list of layers, and a decoder has only one
	return func(module string) bool {
		match := layerNumber.FindStringSubmatch(module)
		return len(layers) == 0 || match != nil && slices.ContainsFunc(layers, func(layer int) bool { return strconv.Itoa(layer) == match[1] })
	}
}

func oneOrMany[T any](c config, key string) []T {
	if _, many := c.values[key].([]any); many || !c.has(key) {
		return setting[[]T](c, key, nil)
	}
	return []T{setting(c, key, *new(T))}
}
