// Package warm starts Python scripts as forks of an interpreter that has done their slow imports.
package warm

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/trainspec/trainspec/runtime/internal/host/process"
)

// Pythons keeps an interpreter for each environment, since libraries read theirs as they are imported.
// It is safe for concurrent use. Its interpreters end with this process, if not before.
type Pythons struct {
	// Modules are imported ahead, where they are installed.
	Modules []string

	mu      sync.Mutex
	servers map[string]*shared
}

// shared is a server that stops once neither its Pythons nor any fork holds it.
type shared struct {
	*server
	key     string
	holders int
}

// Start is process.Start for a Python that runs a script by its absolute path, itself or under torchrun.
// After an error, starting it in the ordinary way may still work.
func (p *Pythons) Start(ctx context.Context, c process.Command, logPath string) (started *process.Process, err error) {
	// A server may have died, or have imported packages that have changed since. A new one has done neither.
	for range 2 {
		s, holdErr := p.hold(c)
		if holdErr != nil {
			return nil, holdErr
		}
		if err := s.awaitReady(ctx); err != nil {
			p.letGo(s)
			return nil, err
		}
		if started, err = p.fork(s, c, logPath); err == nil {
			break
		}
		p.retire(s)
		p.letGo(s)
	}
	return started, err
}

func (p *Pythons) fork(s *shared, c process.Command, logPath string) (*process.Process, error) {
	if err := os.WriteFile(logPath, nil, 0o666); err != nil {
		return nil, err
	}
	return process.Adopt(func() (int, func() error, error) {
		a := s.fork(command{Args: c.Args[1:], Dir: c.Dir, Log: logPath})
		return a.pid, func() error {
			defer p.letGo(s)
			return <-a.ended
		}, a.err
	})
}

func (p *Pythons) hold(c process.Command) (*shared, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	env := maps.Clone(c.Env)
	delete(env, "PYTHONDONTWRITEBYTECODE") // forks write none, but the imports are quicker next time if they do
	key := fmt.Sprintf("%q %q %q", c.Args[0], env, slices.Sorted(slices.Values(os.Environ())))
	if p.servers[key] == nil {
		s, err := startServer(c.Args[0], p.Modules, env)
		if err != nil {
			return nil, err
		}
		if p.servers == nil {
			p.servers = map[string]*shared{}
		}
		p.servers[key] = &shared{server: s, key: key, holders: 1}
	}
	p.servers[key].holders++
	return p.servers[key], nil
}

func (p *Pythons) letGo(s *shared) {
	p.mu.Lock()
	s.holders--
	last := s.holders == 0
	p.mu.Unlock()
	if last {
		s.stop()
	}
}

// retire gives a server no more to do.
func (p *Pythons) retire(s *shared) {
	p.mu.Lock()
	current := p.servers[s.key] == s
	if current {
		delete(p.servers, s.key)
	}
	p.mu.Unlock()
	if current {
		p.letGo(s)
	}
}

// Close ends each interpreter, at once or with its last fork. Start can be called again.
func (p *Pythons) Close() {
	p.mu.Lock()
	servers := slices.Collect(maps.Values(p.servers))
	p.mu.Unlock()
	for _, s := range servers {
		p.retire(s)
	}
}
