package source

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/trainspec/trainspec/runtime/internal/dataset/files"
	"github.com/trainspec/trainspec/runtime/internal/dataset/hub"
)

const maxMetadataBytes = 16 << 20

// repoSource is a directory or a Hub dataset, or the config, folder or file of one that subset names.
type repoSource struct {
	repo    *hub.Repo
	subset  string
	listing hub.Listing
	skipped []string
}

func (s *repoSource) String() string { return path.Join(s.repo.String(), s.subset) }

func (s *repoSource) Notes() []string {
	notes := s.repo.Notes()
	if len(s.skipped) > 0 {
		notes = append(notes, fmt.Sprintf("skipped %q, as the split's other files are of another type", s.skipped))
	}
	return notes
}

// rows downloads each file only when its turn comes.
func (s *repoSource) rows(ctx context.Context, split string) (_ files.Records, err error) {
	if s.listing, err = s.repo.List(ctx); err != nil {
		return nil, err
	}
	names, err := s.splitFiles(ctx, split)
	return files.RecordsFrom(func(emit func(files.Record) bool) error {
		for _, name := range names {
			local, err := s.repo.File(ctx, name)
			if err != nil {
				return err
			}
			for r, err := range files.Read(local, path.Join(s.repo.String(), name)) {
				if err != nil || !emit(r) {
					return err
				}
			}
		}
		return nil
	}), err
}

func (s *repoSource) has(name string) bool { return slices.Contains(s.listing.Names, name) }

// splitFiles lists a split's files. The first of these that applies decides: a file that the user named,
// the state that save_to_disk wrote, the dataset's card, and the files' names.
func (s *repoSource) splitFiles(ctx context.Context, split string) ([]string, error) {
	if s.has(s.subset) {
		return filesOf(map[string][]string{DefaultSplit: {s.subset}}, split)
	}
	if chosen, err := s.savedFiles(ctx, split); chosen != nil || err != nil {
		return chosen, err
	}
	card, err := s.metadata(ctx, cardFile)
	if err != nil {
		return nil, err
	}
	configs, err := parseCard(card)
	if err != nil {
		return nil, err
	}
	config, err := chooseConfig(configs, s.subset)
	if err != nil {
		return nil, err
	}
	if config != nil {
		return s.configFiles(config, split)
	}
	chosen, err := s.namedFiles(s.subset, split)
	if err != nil && len(configs) > 0 {
		err = fmt.Errorf("%w; its card has the subsets %q", err, configNames(configs))
	}
	return chosen, err
}

func (s *repoSource) configFiles(config *cardConfig, split string) ([]string, error) {
	patterns, err := config.patterns()
	if err != nil {
		return nil, err
	}
	if patterns == nil {
		return s.namedFiles(cleanFolder(config.DataDir), split)
	}
	globs, err := filesOf(patterns, split)
	if err != nil {
		return nil, err
	}
	chosen, err := config.match(globs, s.listing.Names)
	if err != nil || !slices.ContainsFunc(globs, isGlob) {
		return chosen, s.doubting(err)
	}
	return chosen, s.checkWhole(chosen)
}

func (s *repoSource) namedFiles(folder, split string) ([]string, error) {
	chosen, skipped, err := filesByName(s.listing.Names, folder, split)
	s.skipped = append(s.skipped, skipped...)
	if err != nil {
		return nil, s.doubting(err)
	}
	return chosen, s.checkWhole(chosen)
}

// checkWhole refuses to train on a part of a split. Without a full listing, only numbered shards show that none is missing.
func (s *repoSource) checkWhole(chosen []string) error {
	if err := checkShards(chosen, s.listing.Names); err != nil {
		return s.doubting(err)
	}
	if slices.ContainsFunc(chosen, func(name string) bool { return !shardNumber.MatchString(name) }) {
		return s.listing.Doubt
	}
	return nil
}

func (s *repoSource) doubting(err error) error {
	if err != nil && s.listing.Doubt != nil {
		return fmt.Errorf("%w; %w", err, s.listing.Doubt)
	}
	return err
}

// savedFiles is nil unless save_to_disk wrote the folder. It may also hold the Arrow files that map and filter cache.
func (s *repoSource) savedFiles(ctx context.Context, split string) (chosen []string, err error) {
	var dict struct{ Splits []string }
	if err := s.decode(ctx, path.Join(s.subset, "dataset_dict.json"), &dict); err != nil {
		return nil, err
	}
	folder := s.subset
	if dict.Splits != nil {
		if folder = path.Join(folder, split); !slices.Contains(dict.Splits, split) {
			return nil, noSuchSplit(split, dict.Splits)
		}
	} else if !s.has(path.Join(folder, "dataset_info.json")) {
		return nil, nil
	}
	var state struct {
		Files []struct{ Filename string } `json:"_data_files"`
		Split string                      `json:"_split"`
	}
	if err := s.decode(ctx, path.Join(folder, "state.json"), &state); err != nil {
		return nil, err
	}
	for _, file := range state.Files {
		chosen = append(chosen, path.Join(folder, file.Filename))
	}
	if chosen != nil && dict.Splits == nil {
		return filesOf(map[string][]string{DefaultSplit: chosen, cmp.Or(state.Split, DefaultSplit): chosen}, split)
	}
	return chosen, nil
}

// decode leaves target as it is if there is no such file.
func (s *repoSource) decode(ctx context.Context, name string, target any) error {
	text, err := s.metadata(ctx, name)
	if text == nil || err != nil {
		return err
	}
	if err := json.Unmarshal(text, target); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// metadata is nil if there is no such file.
func (s *repoSource) metadata(ctx context.Context, name string) ([]byte, error) {
	if !s.has(name) {
		return nil, nil
	}
	local, err := s.repo.File(ctx, name)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(local)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxMetadataBytes+1))
	if len(text) > maxMetadataBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB", name, maxMetadataBytes>>20)
	}
	return text, err
}

func filesOf(splits map[string][]string, split string) ([]string, error) {
	if splits[split] == nil {
		return nil, noSuchSplit(split, slices.Sorted(maps.Keys(splits)))
	}
	return splits[split], nil
}
