package source

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/dataset/files"
)

// DefaultSplit holds the rows of a source that has no splits.
const DefaultSplit = "train"

// The conventions by which Python's datasets assigns files to splits.
var (
	shardName     = regexp.MustCompile(`(?:^|/)(\w+)-\d{5}-of-\d{5}[^/]*$`)
	shardNumber   = regexp.MustCompile(`^(.*\D)?\d{4,5}-of-(\d{4,5})[^/]*$`)
	wordSeparator = regexp.MustCompile(`[-._ 0-9/]+`)
	splitWords    = map[string]string{
		"train": DefaultSplit, "training": DefaultSplit,
		"validation": "validation", "valid": "validation", "dev": "validation", "val": "validation",
		"test": "test", "testing": "test", "eval": "test", "evaluation": "test",
	}
	metadataFiles = []string{"config.json", "dataset_info.json", "dataset_infos.json", "dataset_dict.json", "dummy_data.zip"}
)

var (
	paperwork = regexp.MustCompile(`(?i)^((un)?licen[cs]e|readme|notice|copying|copyright|citation|changelog|requirements|(md5|sha\d+|check)sums?)([-_.].*)?\.txt$`)
	// unreadable files hold data all the same, so the files beside them must not pass for the whole.
	unreadable = regexp.MustCompile(`(?i)\.(xz|lzma|lz4|br|zip|7z|rar|tar|tgz|xlsx?|gz|zstd?|bz2)$`)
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
	func(string) string { return DefaultSplit },
}

func splitInWords(text string) string {
	for _, word := range wordSeparator.Split(text, -1) {
		if split, ok := splitWords[word]; ok {
			return split
		}
	}
	return ""
}

// filesByName picks a split's files out of those in a folder of a repository.
// Of several file types it takes the commonest, and skips a copy in another format, say.
func filesByName(names []string, folder, split string) (chosen, skipped []string, err error) {
	splits := assignSplits(names, folder)
	if len(splits) == 0 {
		return nil, nil, fmt.Errorf("it holds no %s file", files.TypeList())
	}
	if chosen, err = filesOf(splits, split); err != nil {
		return nil, nil, err
	}
	chosen, skipped = files.OfCommonestType(chosen)
	return chosen, skipped, checkOneSubset(chosen)
}

func assignSplits(names []string, subset string) map[string][]string {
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
	base := path.Base(name)
	return !hidden && (files.IsReadable(name) || unreadable.MatchString(name)) && !slices.Contains(metadataFiles, base) && !paperwork.MatchString(base)
}

// checkOneSubset refuses to train on several subsets at once without saying so.
func checkOneSubset(names []string) error {
	var folders []string
	for _, name := range names {
		if splitInWords(path.Base(name)) != "" && !slices.Contains(folders, path.Dir(name)) {
			folders = append(folders, path.Dir(name))
		}
	}
	if len(folders) > 1 {
		return fmt.Errorf(`it has several subsets, %q; choose one by ending source with "/%s"`, folders, folders[0])
	}
	return nil
}

// checkShards wants all the shards of each chosen file to be among names.
func checkShards(chosen, names []string) error {
	counts := map[[2]string]int{}
	for _, name := range names {
		if match := shardNumber.FindStringSubmatch(name); match != nil && isDataFile(name) {
			counts[[2]string(match[1:])]++
		}
	}
	for _, name := range chosen {
		if match := shardNumber.FindStringSubmatch(name); match != nil {
			if expected, _ := strconv.Atoi(match[2]); counts[[2]string(match[1:])] < expected {
				return fmt.Errorf("only %d of the split's %d shards are there, such as %s", counts[[2]string(match[1:])], expected, name)
			}
		}
	}
	return nil
}

func noSuchSplit(split string, splits []string) error {
	return fmt.Errorf("it has no split %q, only %q", split, splits)
}
