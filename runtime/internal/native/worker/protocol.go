// Package worker runs native jobs in a child process, so that an abort or an
// out-of-memory kill inside XLA costs one job and not the report.
package worker

import (
	"github.com/trainspec/trainspec/runtime/internal/native/train"
	"github.com/trainspec/trainspec/runtime/job"
)

// deviceVariable makes a process a worker, and names its device.
const deviceVariable = "TRAINSPEC_WORKER_DEVICE"

// The worker's pipes have their own descriptors, since libraries write to the standard ones.
const requestDescriptor, replyDescriptor = 3, 4

// A request is in JSON. It has a task, or else answers the footprint of the task under way.
type request struct {
	// Task asks only for the device if it has no job.
	Task *train.Task
	// Asks has the worker send the job's footprint, and wait to be admitted.
	Asks     bool
	Admitted bool
}

// A reply is in gob, which unlike JSON carries NaN. Events and a footprint precede the last reply to a task.
type reply struct {
	Event     *job.Event
	Footprint *train.Footprint
	Device    job.Device
	Result    *job.Result
	Refused   bool // if the job was not admitted
	Error     string
}
