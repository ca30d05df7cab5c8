package device

import (
	"fmt"
	"slices"
)

// mostLinks bounds the linked programs of a session. Each has scratch space of its own size.
const mostLinks = 8

// linker is held while a linked program compiles. It takes long, and nothing waits for it.
var linker = make(chan struct{}, 1)

// launched is one launch inside Link.
type launched struct {
	*program
	inputs, updates, outputs []*Array
}

// chain is the launches of one Link.
type chain struct {
	launches []launched
	// deferred launches do not run, since the linked program will.
	deferred bool
}

// link is a chain as one program.
type link struct {
	*program
	parts    []*program
	admitted bool
}

// Link does work that only declares, zeroes and frees arrays of its own, and runs programs on one device.
// The first time, it starts to compile those launches as one program, which later work under the same name
// uses once it is ready. That computes the same, and spares the host nearly all the cost of launching.
func (s *Session) Link(name string, work func()) {
	l := s.links[name]
	c := &chain{deferred: l != nil && s.admits(l)}
	s.chain = c
	work()
	s.chain = nil

	switch {
	case s.err != nil || len(c.launches) == 0:
	case c.deferred:
		if !slices.Equal(c.parts(), l.parts) {
			panic(fmt.Sprintf("the launches named %q have changed", name))
		}
		whole := c.ends(s)
		s.launch(l.program, whole.inputs, whole.updates, whole.outputs)
	case l == nil && len(s.links) < mostLinks:
		l = &link{program: &program{name: name, text: c.text(c.ends(s)), ready: make(chan struct{})}, parts: c.parts()}
		s.links[name] = l
		go s.compile(l.program, linker, s.compileOptions(false))
	}
}

// AwaitLinks waits until the linked programs have compiled, and returns LinkFailure.
func (s *Session) AwaitLinks() error {
	for _, l := range s.links {
		<-l.ready
	}
	return s.LinkFailure()
}

// LinkFailure says why some launches could not be linked, and so went on one by one.
func (s *Session) LinkFailure() error {
	for _, l := range s.links {
		if l.done() && l.err != nil {
			return l.err
		}
	}
	return nil
}

// admits reports whether l has compiled, and has ample memory. Its scratch space is one
// block, which the allocator cannot make out of the smaller ones that it has used so far.
func (s *Session) admits(l *link) bool {
	if !l.admitted && l.done() && l.err == nil {
		scratch := l.executable.OnDeviceMemoryUsageStats.Temporary
		if l.admitted = 2*(s.peak+s.linkScratch+scratch) <= s.capacity; l.admitted {
			s.linkScratch += scratch
		}
	}
	return l.admitted
}

func (c *chain) parts() []*program {
	parts := make([]*program, len(c.launches))
	for i, l := range c.launches {
		parts[i] = l.program
	}
	return parts
}

// ends are the arrays that the chain reads and changes of those that it found, and those that it leaves behind.
func (c *chain) ends(s *Session) (whole launched) {
	seen, changed := map[*Array]bool{}, map[*Array]bool{}
	var found []*Array
	for _, l := range c.launches {
		for _, a := range slices.Concat(l.inputs, l.updates) {
			if !seen[a] {
				seen[a], found = true, append(found, a)
			}
		}
		for _, a := range l.updates {
			changed[a] = true
		}
		for _, a := range l.outputs {
			seen[a] = true
			if _, alive := s.arrays[a]; alive {
				whole.outputs = append(whole.outputs, a)
			}
		}
	}
	for _, a := range found {
		if changed[a] {
			whole.updates = append(whole.updates, a)
		} else {
			whole.inputs = append(whole.inputs, a)
		}
	}
	return whole
}
