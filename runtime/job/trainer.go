package job

// Trainer says who carries out the job.
type Trainer struct {
	// Name is "native" for the built-in trainer.
	Name string `json:"name"`
}
