package report

import (
	"fmt"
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
	{job.Deleted, "deleted"}, {job.Replaced, "replaced"}, {job.Appended, "appended to"}, {job.Moved, "moved or linked a file to"},
	{job.Created, "created"}, {job.Touched, "changed the permissions or times of"},
}

func heldBackLines(subject string, held *job.HeldBack) (lines []string) {
	if held == nil {
		return nil
	}
	var deeds []string
	for _, change := range changeWords {
		if names := namesOf(held.Files, change.kind); names != nil {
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

func namesOf(changes job.FileChanges, kind job.ChangeKind) (names []string) {
	for _, change := range changes {
		if change.Change != kind {
			continue
		}
		name := change.Path
		if change.Folder {
			name += "/"
		}
		if change.Unfinished {
			name += " (unfinished)"
		}
		names = append(names, name)
	}
	return names
}

func someOf(names []string) string {
	if len(names) > mostNamed {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:mostNamed-1], ", "), len(names)-mostNamed+1)
	}
	return strings.Join(names, ", ")
}
