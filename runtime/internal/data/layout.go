package data

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const trainSplit = "train"

// The conventions by which Python's datasets assigns files to splits.
var (
	shardName     = regexp.MustCompile(`(?:^|/)(\w+)-\d{5}-of-(\d{5})[^/]*$`)
	wordSeparator = regexp.MustCompile(`[-._ 0-9/]+`)
	splitWords    = map[string]string{
		"train": trainSplit, "training": trainSplit,
		"validation": "validation", "valid": "validation", "dev": "validation", "val": "validation",
		"test": "test", "testing": "test", "eval": "test", "evaluation": "test",
	}
	metadataFiles = []string{"config.json", "dataset_info.json", "dataset_infos.json", "dataset_dict.json"}
)

// layouts each give the split that a file's name puts it in, or "". The first that places any file applies.
var layouts = []func(name string) string{
	func(name string) string {
		if match := shardName.FindStringSubmatch(name); match != nil && path.Dir(name) == "data" {
			return match[1]
		}
		return ""
	},
	func(name string) string { return splitInWords(path.Dir(name)) },
	func(name string) string { return splitInWords(path.Base(name)) },
	func(string) string { return trainSplit },
}

func splitInWords(text string) string {
	for _, word := range wordSeparator.Split(text, -1) {
		if split, ok := splitWords[word]; ok {
			return split
		}
	}
	return ""
}

// splitFiles picks a split's files out of a repository's, looking only at the folder or file that subset names.
// Of several file types it takes the commonest, and skips a licence, say, or a copy in another format.
func splitFiles(names []string, subset, split string) (files, skipped []string, err error) {
	splits := assignSplits(names, subset)
	if len(splits) == 0 {
		return nil, nil, fmt.Errorf("it holds no %s file", fileTypeList())
	}
	if splits[split] == nil {
		return nil, nil, noSuchSplit(split, slices.Sorted(maps.Keys(splits)))
	}
	files, skipped = ofCommonestType(splits[split])
	return files, skipped, checkShards(files)
}

func assignSplits(names []string, subset string) map[string][]string {
	if slices.Contains(names, subset) {
		return map[string][]string{trainSplit: {subset}}
	}
	splits := map[string][]string{}
	for _, layout := range layouts {
		for _, name := range names {
			inner, inside := strings.CutPrefix(name, subset+"/")
			if split := layout(inner); split != "" && (inside || subset == "") && isDataFile(inner) {
				splits[split] = append(splits[split], name)
			}
		}
		if len(splits) > 0 {
			break
		}
	}
	return splits
}

func isDataFile(name string) bool {
	hidden := strings.Contains("/"+name, "/.") || strings.Contains("/"+path.Dir(name), "/__")
	return !hidden && fileTypeOf(name) >= 0 && !slices.Contains(metadataFiles, path.Base(name))
}

func ofCommonestType(names []string) (common, others []string) {
	byType := make([][]string, len(fileTypes))
	for _, name := range names {
		byType[fileTypeOf(name)] = append(byType[fileTypeOf(name)], name)
	}
	slices.SortStableFunc(byType, func(a, b []string) int { return len(b) - len(a) })
	return byType[0], slices.Concat(byType[1:]...)
}

// checkShards refuses to train on a part of a split, or on several subsets at once, without saying so.
func checkShards(names []string) error {
	var folders []string
	shards, expected := 0, 0
	for _, name := range names {
		if splitInWords(path.Base(name)) != "" && !slices.Contains(folders, path.Dir(name)) {
			folders = append(folders, path.Dir(name))
		}
		if match := shardName.FindStringSubmatch(name); match != nil {
			shards++
			expected, _ = strconv.Atoi(match[2])
		}
	}
	if len(folders) > 1 {
		return fmt.Errorf(`it has several subsets, %q; choose one by ending source with "/%s"`, folders, folders[0])
	}
	if shards < expected {
		return fmt.Errorf("only %d of the split's %d shards are there, such as %s", shards, expected, names[0])
	}
	return nil
}

func noSuchSplit(split string, splits []string) error {
	return fmt.Errorf("it has no split %q, only %q", split, splits)
}
