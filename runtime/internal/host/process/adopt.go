package process

// Starter starts a command in a session of its own. wait returns once that has exited.
type Starter func() (pid int, wait func() error, err error)

// Adopt is Start for a command that need not be a child of this process.
// Its parent must end it if this process dies before start has returned.
func Adopt(start Starter) (*Process, error) { return adopt(commandID{}, start) }

func adopt(id commandID, start Starter) (*Process, error) {
	g, err := startGuardian()
	if err != nil {
		return nil, err
	}
	g.watchOver(id)
	pid, wait, err := start()
	if err != nil {
		g.dismiss()
		return nil, err
	}
	id.PID = pid
	g.watchOver(id)
	p := &Process{Family: Family{pid}, exited: make(chan struct{}), guardian: g}
	go func() {
		p.err = wait()
		close(p.exited)
	}()
	return p, nil
}
