package process

// Starter starts a command in a session of its own. wait returns once that has exited.
type Starter func() (pid int, wait func() error, err error)

// Adopt is Start for a command that need not be a child of this process.
// Its parent must end it if this process dies before start has returned.
func Adopt(start Starter) (*Process, error) { return adopt(ward{}, start) }

func adopt(w ward, start Starter) (*Process, error) {
	g, err := startGuardian()
	if err != nil {
		return nil, err
	}
	g.entrust(w)
	pid, wait, err := start()
	if err != nil {
		g.dismiss()
		return nil, err
	}
	w.PID = pid
	g.entrust(w)
	p := &Process{Family: Family{pid}, exited: make(chan struct{}), guardian: g}
	go func() {
		p.err = wait()
		close(p.exited)
	}()
	return p, nil
}
