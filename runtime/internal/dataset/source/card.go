package source

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"go.yaml.in/yaml/v3"

	"github.com/trainspec/trainspec/internal/lists"
)

const (
	cardFile      = "README.md"
	maxNamesShown = 20
)

var frontMatter = regexp.MustCompile(`(?s)^\s*---[ \t]*[\r\n](.*?[\r\n])---`)

// cardConfig is one of the configs in a dataset's card.
type cardConfig struct {
	Name      string         `yaml:"config_name"`
	Default   bool           `yaml:"default"`
	DataDir   string         `yaml:"data_dir"`
	DataFiles yaml.Node      `yaml:"data_files"`
	Options   map[string]any `yaml:",inline"`
}

// harmlessOptions do not change the rows, or say what the files themselves show.
var harmlessOptions = []string{"description", "version", "features", "sep", "delimiter"}

func parseCard(text []byte) ([]cardConfig, error) {
	match := frontMatter.FindSubmatch(text)
	if match == nil || !strings.Contains(string(match[1]), "configs") {
		return nil, nil
	}
	var card struct{ Configs []yaml.Node }
	if err := yaml.Unmarshal(match[1], &card); err != nil {
		return nil, fmt.Errorf("%s: %w", cardFile, err)
	}
	var configs []cardConfig
	for _, node := range card.Configs {
		if node.Kind == yaml.ScalarNode { // older cards list bare names, which place no file
			continue
		}
		config := cardConfig{Name: "default"}
		if err := node.Decode(&config); err != nil {
			return nil, fmt.Errorf("%s: %w", cardFile, err)
		}
		configs = append(configs, config)
	}
	return configs, nil
}

// chooseConfig gives nil where the card has no say: it has no configs, or subset is not one of them.
func chooseConfig(configs []cardConfig, subset string) (*cardConfig, error) {
	matches := func(c cardConfig) bool { return c.Name == subset }
	if subset == "" {
		matches = func(c cardConfig) bool { return c.Default || c.Name == "default" || len(configs) == 1 }
	}
	if i := slices.IndexFunc(configs, matches); i >= 0 {
		return &configs[i], nil
	}
	if subset != "" || len(configs) == 0 {
		return nil, nil
	}
	return nil, fmt.Errorf("it has several subsets, %q; choose one with subset = %q", configNames(configs), configs[0].Name)
}

func configNames(configs []cardConfig) []string {
	return lists.Map(configs[:min(len(configs), maxNamesShown)], func(c cardConfig) string { return c.Name })
}

// patterns are each split's globs, or nil if the config leaves its files to their names.
func (c *cardConfig) patterns() (map[string][]string, error) {
	for _, option := range slices.Sorted(maps.Keys(c.Options)) {
		if !slices.Contains(harmlessOptions, option) {
			return nil, fmt.Errorf("%s: the config %q sets %s, which trainspec does not support; name a file or a folder in source", cardFile, c.Name, option)
		}
	}
	if c.DataFiles.IsZero() {
		return nil, nil
	}
	if globs := oneOrMore(c.DataFiles); globs != nil {
		return map[string][]string{DefaultSplit: globs}, nil
	}
	var entries []struct {
		Split string
		Path  yaml.Node
	}
	err := c.DataFiles.Decode(&entries)
	patterns := map[string][]string{}
	for _, entry := range entries {
		patterns[entry.Split] = append(patterns[entry.Split], oneOrMore(entry.Path)...)
	}
	if err != nil || len(entries) == 0 {
		return nil, fmt.Errorf("%s: the data_files of %q are neither paths nor a list with a split and a path in each", cardFile, c.Name)
	}
	return patterns, nil
}

func oneOrMore(node yaml.Node) (texts []string) {
	if node.Kind == yaml.ScalarNode {
		return []string{node.Value}
	}
	if node.Decode(&texts) != nil {
		return nil
	}
	return texts
}

func isGlob(pattern string) bool { return strings.ContainsAny(pattern, "*?[") }

// match gives the files of a split's globs, glob by glob.
func (c *cardConfig) match(globs, names []string) (chosen []string, err error) {
	for _, glob := range globs {
		glob = path.Join(c.DataDir, glob)
		literal := strings.NewReplacer("{", `\{`, "}", `\}`).Replace(glob) // Python's globs have no alternatives
		before := len(chosen)
		for _, name := range names {
			if name == glob || doublestar.MatchUnvalidated(literal, name) && isDataFile(name) {
				chosen = append(chosen, name)
			}
		}
		if len(chosen) == before {
			return nil, fmt.Errorf("%s puts %q in the split, but there is no such data file", cardFile, glob)
		}
	}
	return chosen, nil
}
