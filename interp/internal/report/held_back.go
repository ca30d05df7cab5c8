package report

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/runtime/job"
)

// mostNamed keeps a line short. The JSON has all.
const mostNamed = 6

// changeWords are in the order of the harm that was averted.
var changeWords = []struct {
	kind  job.ChangeKind
	words string
}{
	{job.Deleted, "deleted"}, {job.Replaced, "replaced"}, {job.Appended, "appended to"}, {job.Moved, "moved or linked"},
	{job.Created, "created"}, {job.Touched, "changed the permissions or times of"},
}

func heldBackLines(subject string, held *job.HeldBack) (lines []string) {
	if held == nil {
		return nil
	}
	var deeds []string
	for _, change := range changeWords {
		if names := namesOf(gathered(held.Files, change.kind)); names != nil {
			deeds = append(deeds, change.words+" "+someOf(names))
		}
	}
	if deeds != nil {
		line := fmt.Sprintf("held back: %s would have %s.", subject, strings.Join(deeds, "; "))
		if slices.ContainsFunc(held.Files, func(c job.FileChange) bool { return strings.HasPrefix(c.Content, held.Dir) }) {
			line += " What it wrote is in " + held.Dir + "."
		}
		lines = append(lines, line+" To let a change stay, name its path in --keep-writes, or in a spec's keep_writes.")
	}
	var uploads []string
	for _, upload := range held.Uploads {
		text := strings.TrimSpace(upload.Action + " " + upload.Repository)
		if len(upload.What) > 0 {
			text += " (" + someOf(upload.What) + ")"
		}
		if !slices.Contains(uploads, text) {
			uploads = append(uploads, text)
		}
	}
	if uploads != nil {
		lines = append(lines, "held back from the Hub: "+someOf(uploads))
	}
	if held.Offline != nil {
		lines = append(lines, "kept offline: "+strings.Join(held.Offline, ", "))
	}
	return lines
}

// gathered picks the changes of one kind, those in hidden folders such as .git last. A file that has moved is not deleted.
func gathered(changes job.FileChanges, kind job.ChangeKind) job.FileChanges {
	moved := map[string]bool{}
	for _, change := range changes {
		moved[change.Content] = change.Change == job.Moved
	}
	chosen := slices.DeleteFunc(slices.Clone(changes), func(c job.FileChange) bool { return c.Change != kind || kind == job.Deleted && moved[c.Path] })
	slices.SortStableFunc(chosen, func(a, b job.FileChange) int { return strings.Count(a.Path, "/.") - strings.Count(b.Path, "/.") })
	return chosen
}

// namesOf gives a count in the place of many files of one folder, which would crowd the others out.
func namesOf(changes job.FileChanges) (names []string) {
	const mostInFolder = 3
	files, counted := map[string]int{}, map[string]bool{}
	for _, change := range changes {
		if !change.Folder {
			files[filepath.Dir(change.Path)]++
		}
	}
	for _, change := range changes {
		folder := filepath.Dir(change.Path)
		switch {
		case change.Folder || len(changes) <= mostNamed || files[folder] <= mostInFolder:
			names = append(names, nameOf(change))
		case !counted[folder]:
			counted[folder] = true
			names = append(names, fmt.Sprintf("%s and %d files beside it", nameOf(change), files[folder]-1))
		}
	}
	return names
}

func nameOf(change job.FileChange) string {
	name := change.Path
	if change.Folder {
		name += "/"
	}
	if change.Change == job.Moved {
		name = change.Content + " to " + name
	}
	if change.Unfinished {
		name += " (unfinished)"
	}
	return name
}

func someOf(names []string) string {
	if len(names) > mostNamed {
		return fmt.Sprintf("%s and %d more (see --json)", strings.Join(names[:mostNamed-1], ", "), len(names)-mostNamed+1)
	}
	return strings.Join(names, ", ")
}
