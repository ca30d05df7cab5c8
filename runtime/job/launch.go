package job

// LogName is the file in a run's directory that holds all that its external trainer printed.
const LogName = "trainer.log"

// Launch is how an external trainer was started, and the last lines that it printed.
type Launch struct {
	Command []string `json:"command"`
	Dir     string   `json:"dir"`
	Output  string   `json:"output"`
	// HeldBack is nil unless the trainer ran in a sandbox.
	HeldBack *HeldBack `json:"held_back,omitempty"`
}

// TrainerError is the failure of an external trainer that did start.
type TrainerError struct {
	Err    error
	Launch Launch
}

func (e *TrainerError) Error() string { return e.Err.Error() }
func (e *TrainerError) Unwrap() error { return e.Err }
