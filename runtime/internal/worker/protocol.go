// Package worker runs native jobs in a child process, so that an abort or an
// out-of-memory kill inside XLA costs one job and not the report.
package worker

import "github.com/trainspec/trainspec/runtime/job"

// deviceVariable makes a process a worker, and names its device.
const deviceVariable = "TRAINSPEC_WORKER_DEVICE"

// The worker's pipes have their own descriptors, since libraries write to the standard ones.
const requestDescriptor, replyDescriptor = 3, 4

// A request is a train.Task in JSON. One without a job asks only for the device.

// A reply is in gob, which unlike JSON carries NaN. Any number of events precede the last reply to a request.
type reply struct {
	Event  *job.Event
	Device job.Device
	Result *job.Result
	Error  string
}
