package console

import (
	"fmt"
	"time"

	"github.com/trainspec/trainspec/runtime/job"
	"github.com/trainspec/trainspec/spec"
)

const (
	eraseLine = "\r\x1b[K"

	redrawInterval = 80 * time.Millisecond
	// heartbeatInterval keeps a CI job that trains for long from looking hung.
	heartbeatInterval = 30 * time.Second
)

type progressState struct {
	showing bool
	last    job.Event
	shownAt time.Time
}

// Progress shows what subject is busy with: on a terminal in one line that is redrawn, elsewhere in a few plain ones.
func (c *Console) Progress(subject string, event job.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := &c.progress
	if p.shownAt.IsZero() {
		p.shownAt = time.Now()
	}
	changed := event.Phase != p.last.Phase || event.Detail != p.last.Detail
	fetching := event.Phase == job.Installing || event.Phase == job.Downloading
	p.last = event

	switch waited := time.Since(p.shownAt); {
	case c.style.Width > 0 && (changed || waited >= redrawInterval):
		// The subject comes last, because a narrow terminal cuts the end.
		line := []rune(spec.Printable(fmt.Sprintf("  %s  %s", describe(event), subject)))
		fmt.Fprint(c.out, eraseLine+string(line[:min(len(line), c.style.Width-1)]))
		p.showing, p.shownAt = true, time.Now()
	case c.style.Width == 0 && (changed && fetching || waited >= heartbeatInterval):
		fmt.Fprintln(c.out, spec.Printable(fmt.Sprintf("  ...   %s: %s", subject, describe(event))))
		p.shownAt = time.Now()
	}
}

func describe(event job.Event) string {
	text := string(event.Phase)
	if event.Detail != "" {
		text += " " + event.Detail
	}
	switch {
	case event.Phase == job.Training && event.Done > 0 && event.Total > 0:
		text += fmt.Sprintf(" step %d/%d, loss %.4f", event.Done, event.Total, event.Loss)
	case event.Phase == job.Training && event.Done > 0:
		text += fmt.Sprintf(" step %d, loss %.4f", event.Done, event.Loss)
	case event.Phase == job.Downloading && event.Total > 0:
		text += fmt.Sprintf(" %.1f/%.1f MB", float64(event.Done)/1e6, float64(event.Total)/1e6)
	}
	return text
}
