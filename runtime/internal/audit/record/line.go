package record

import (
	"errors"
	"maps"

	"github.com/trainspec/trainspec/runtime/job"
)

// line has one of its fields.
type line struct {
	Process *struct {
		FormatVersion int `json:"format_version"`
		PID           int `json:"pid"`
	} `json:"process"`
	Python *struct{} `json:"python"`
	Torch  *struct {
		Version string `json:"version"`
	} `json:"torch"`
	Catalog    *catalog       `json:"catalog"`
	Vocabulary *Vocabulary    `json:"vocabulary"`
	Pieces     map[int][]byte `json:"pieces"`

	Pass   *Pass   `json:"pass"`
	Clip   *Clip   `json:"clip"`
	Update *Update `json:"update"`
	Save   *Save   `json:"save"`
	// LateTokens are those of a compiled pass, which are read once the script has trained.
	LateTokens *struct {
		Pass   int      `json:"pass"`
		Tokens *Tokens  `json:"tokens"`
		DTypes []string `json:"dtypes"`
	} `json:"late_tokens"`

	Future     *Leak           `json:"future"`
	Neighbours *Leak           `json:"neighbours"`
	Gradients  *GradientChecks `json:"gradients"`
	Replay     *Replay         `json:"replay"`

	Upload  *job.Upload `json:"upload"`
	Offline *struct {
		Tracker string `json:"tracker"`
	} `json:"offline"`

	Crash    *Crash    `json:"crash"`
	Mutated  *struct{} `json:"mutated"`
	Finished *struct{} `json:"finished"`
	Stopped  *struct{} `json:"stopped"`
	Failure  *struct {
		Traceback string `json:"traceback"`
	} `json:"failure"`
}

// catalog adds weights, and lists all that optimisers hold.
type catalog struct {
	Setting
	Weights   []*Weight `json:"weights"`
	Optimized []int     `json:"optimized"`
}

// add takes a line in, and says if it is malformed. The process is then of no further use.
func (p *Process) add(l *line) error {
	switch {
	case l.Python != nil:
	case l.Torch != nil:
		p.Torch = l.Torch.Version
	case l.Catalog != nil:
		return p.addCatalog(l.Catalog)
	case l.Vocabulary != nil:
		p.Vocabulary = *l.Vocabulary
	case l.Pieces != nil:
		maps.Copy(p.Pieces, l.Pieces)
	case l.Pass != nil:
		p.Passes, l.Pass.Order = append(p.Passes, l.Pass), p.nextEvent()
		return p.checkPass(l.Pass)
	case l.Clip != nil:
		p.Clips, l.Clip.Order = append(p.Clips, l.Clip), p.nextEvent()
		return p.checkClip(l.Clip)
	case l.Update != nil:
		p.Updates, l.Update.Order = append(p.Updates, l.Update), p.nextEvent()
		return p.checkUpdate(l.Update)
	case l.Save != nil:
		p.Saves, l.Save.Order = append(p.Saves, l.Save), p.nextEvent()
		return p.checkSave(l.Save)
	case l.LateTokens != nil && within(l.LateTokens.Pass, p.Passes):
		pass := p.Passes[l.LateTokens.Pass]
		pass.Tokens, pass.DTypes = append(pass.Tokens, l.LateTokens.Tokens), append(pass.DTypes, l.LateTokens.DTypes...)
		return checkTokens(l.LateTokens.Tokens)
	case l.Future != nil:
		p.Future = l.Future
		return checkLeak(l.Future)
	case l.Neighbours != nil:
		p.Neighbours = l.Neighbours
		return checkLeak(l.Neighbours)
	case l.Gradients != nil:
		p.Gradients = l.Gradients
		return p.checkGradients(l.Gradients)
	case l.Replay != nil:
		p.Replay = l.Replay
		return p.checkReplay(l.Replay)
	case l.Upload != nil:
		p.Uploads = append(p.Uploads, *l.Upload)
	case l.Offline != nil:
		p.Offline = append(p.Offline, l.Offline.Tracker)
	case l.Crash != nil:
		p.Crash = l.Crash
	case l.Mutated != nil:
		p.Mutated = true
	case l.Finished != nil:
		p.Finished = true
	case l.Stopped != nil:
		p.Stopped = true
	case l.Failure != nil:
		p.Failure = l.Failure.Traceback
	default:
		return errors.New("a record is of no known kind")
	}
	return nil
}

func (p *Process) nextEvent() int {
	p.events++
	return p.events
}

func (p *Process) addCatalog(c *catalog) error {
	if err := p.checkCatalog(c); err != nil {
		return err
	}
	// A script may leave its process group before its last search.
	if c.WorldSize < p.WorldSize {
		c.Rank, c.WorldSize = p.Rank, p.WorldSize
	}
	p.Setting, p.Weights = c.Setting, append(p.Weights, c.Weights...)
	for _, number := range c.Optimized {
		if !within(number, p.Weights) {
			return errUnknownWeight
		}
		p.Weights[number].Optimized = true
	}
	return nil
}
