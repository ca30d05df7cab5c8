package console

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/trainspec/trainspec/runtime/job"
	"github.com/trainspec/trainspec/spec"
)

const (
	eraseLine = "\r\x1b[K"
	lineUp    = "\x1b[A"

	// mostLines fit on any terminal. What has scrolled off its top cannot be erased.
	mostLines      = 10
	redrawInterval = 80 * time.Millisecond
	// heartbeatInterval keeps a CI job that trains for long from looking hung.
	heartbeatInterval = 30 * time.Second
)

// activity is something under way.
type activity struct {
	subject string
	last    job.Event
}

type progressState struct {
	running []*activity
	// passing is Progress's, and lasts until something else is shown.
	passing *activity
	// lines are on the terminal, with the cursor at the end of the last.
	lines   int
	shownAt time.Time
}

// Progress shows what subject is busy with: on a terminal in one line that is redrawn, elsewhere in a few plain ones.
func (c *Console) Progress(subject string, event job.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.progress.passing == nil {
		c.progress.passing = &activity{}
	}
	c.progress.passing.subject = subject
	c.advance(c.progress.passing, event)
}

// Follow is Progress for one of several subjects at once. Each keeps its line until done is called.
func (c *Console) Follow(subject string) (progress func(job.Event), done func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p, a := &c.progress, &activity{subject: subject}
	p.running, p.passing = append(p.running, a), nil
	progress = func(event job.Event) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.advance(a, event)
	}
	return progress, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		p.running = slices.DeleteFunc(p.running, func(other *activity) bool { return other == a })
		if p.lines > 0 {
			c.redraw("")
		}
	}
}

func (c *Console) advance(a *activity, event job.Event) {
	event.Detail = c.relative(event.Detail)
	p := &c.progress
	if p.shownAt.IsZero() {
		p.shownAt = time.Now()
	}
	changed := event.Phase != a.last.Phase || event.Detail != a.last.Detail
	slow := event.Phase == job.Installing || event.Phase == job.Downloading || event.Phase == job.Waiting
	a.last = event

	switch waited := time.Since(p.shownAt); {
	case c.style.Width > 0 && (changed || waited >= redrawInterval):
		c.redraw("")
	case c.style.Width == 0 && waited >= heartbeatInterval:
		c.log(p.activities()...)
	case c.style.Width == 0 && changed && slow:
		c.log(a)
	}
}

// activities are those that have had an event.
func (p *progressState) activities() []*activity {
	return slices.DeleteFunc(append(slices.Clone(p.running), p.passing), func(a *activity) bool { return a == nil || a.last.Phase == "" })
}

func (c *Console) log(activities ...*activity) {
	for _, a := range activities {
		fmt.Fprintln(c.out, spec.Printable(fmt.Sprintf("  ...   %s: %s", a.subject, describe(a.last))))
	}
	c.progress.shownAt = time.Now()
}

// redraw puts text in the place of the live lines, and on a terminal draws those again below it.
func (c *Console) redraw(text string) {
	p := &c.progress
	var lines []string
	if c.style.Width > 0 {
		for _, a := range p.activities() {
			// The subject comes last, because a narrow terminal cuts the end.
			lines = append(lines, spec.Printable(fmt.Sprintf("  %s  %s", describe(a.last), a.subject)))
		}
	}
	if len(lines) > mostLines {
		lines = append(lines[:mostLines-1], fmt.Sprintf("  and %d more", len(lines)-mostLines+1))
	}
	for i, line := range lines {
		runes := []rune(line)
		lines[i] = string(runes[:min(len(runes), c.style.Width-1)])
	}
	if p.lines > 0 || len(lines) > 0 {
		text = eraseLine + strings.Repeat(lineUp+eraseLine, max(0, p.lines-1)) + text
	}
	fmt.Fprint(c.out, text+strings.Join(lines, "\n"))
	p.lines, p.shownAt = len(lines), time.Now()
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
