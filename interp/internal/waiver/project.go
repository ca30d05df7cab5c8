package waiver

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/trainspec/trainspec/docs/rules"
)

// OfProject reads those for a script from the nearest pyproject.toml, in dir or above it, that has a table for trainspec.
func OfProject(dir, script string) ([]Waiver, error) {
	for ; ; dir = filepath.Dir(dir) {
		path := filepath.Join(dir, "pyproject.toml")
		var project struct {
			Tool struct{ Trainspec map[string]any }
		}
		// A file that says nothing of trainspec is not ours to find fault with.
		if text, _ := os.ReadFile(path); bytes.Contains(bytes.ToLower(text), []byte("trainspec")) {
			if err := toml.Unmarshal(text, &project); err != nil {
				return nil, fmt.Errorf("%s: %w", path, err)
			}
		}
		if project.Tool.Trainspec != nil {
			return ofTable(project.Tool.Trainspec, path, script)
		} else if dir == filepath.Dir(dir) {
			return nil, nil
		}
	}
}

const example = `[tool.trainspec.allow] takes lines such as "no_gradient:gate.*" = "the reason"`

func ofTable(settings map[string]any, path, script string) ([]Waiver, error) {
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if _, isTable := settings[key].(map[string]any); key != "allow" || !isTable {
			return nil, fmt.Errorf("%s: tool.trainspec.%s is not understood; %s", path, key, example)
		}
	}
	allowed, _ := settings["allow"].(map[string]any)
	return ofEntries(allowed, path, script)
}

// ofEntries takes a table among them for the waivers of one script, unless script is empty.
func ofEntries(entries map[string]any, path, script string) (waivers []Waiver, err error) {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		reason, _ := entries[key].(string)
		w := Waiver{Text: key, Reason: strings.TrimSpace(reason), File: path}
		switch own, isTable := entries[key].(map[string]any); {
		case isTable && script != "" && rules.Text(w.Rule()) == "":
			found, err := ofEntries(own, path, "")
			if err != nil {
				return nil, err
			} else if key == script || key == script[strings.LastIndex(script, ".")+1:]+".py" { // the file of python -m
				waivers = append(waivers, found...)
			}
		case rules.Text(w.Rule()) == "" || strings.HasSuffix(key, ":"):
			return nil, fmt.Errorf("%s: there is no rule %q; trainspec explain lists them", path, key)
		case w.Reason == "":
			return nil, fmt.Errorf("%s: %q needs a reason; %s", path, key, example)
		default:
			waivers = append(waivers, w)
		}
	}
	return waivers, nil
}
