package cli

import (
	"fmt"
	"sync"
	"time"

	"github.com/trainspec/trainspec/interp"
	"github.com/trainspec/trainspec/runtime"
)

const (
	pollPause = 200 * time.Millisecond
	// refreshPause keeps a report's count of steps fresh.
	refreshPause = 30 * time.Second
	// timeToSave is how long a run may take to stop by itself.
	timeToSave    = 10 * time.Minute
	longestSilent = 10 * time.Minute
)

// follow is the judge's whole life.
func (f *watchFlags) follow(env Env) error {
	judge, command := runtime.NewJudge(f.judge, env.Stdin, env.Stdout)
	defer judge.Clean()
	if !command.HasStarted() {
		return nil
	}
	console := env.console(env.Stderr)
	watch, hasFailedToWrite, isStopping := interp.NewWatch(f.script, console), false, false
	terminate := sync.OnceFunc(command.Terminate)
	publish := func(isRunning bool) *interp.Report {
		result, notes := judge.Result()
		report := watch.Report(result, notes, isRunning)
		report.Version = version()
		for _, file := range f.reports {
			if err := file.write(report); err != nil && !hasFailedToWrite {
				hasFailedToWrite = true
				console.Line("trainspec: " + err.Error())
			}
		}
		watch.Show(report)
		return report
	}
	silence := time.AfterFunc(longestSilent, func() { console.Line(fmt.Sprintf("trainspec: no step has been seen in %v", longestSilent)) })
	for published := (time.Time{}); ; {
		if judge.Poll() || time.Since(published) > refreshPause {
			report := publish(true)
			if published = time.Now(); report.Status() != interp.Skip {
				silence.Stop()
			}
			if report.Status() == interp.Fail && f.stopOnError && !isStopping {
				isStopping = true
				console.Line("trainspec: stopping the run, as --stop-on-error asks")
				command.MarkStopping()
				time.AfterFunc(timeToSave, terminate)
			}
		}
		if isStopping && judge.AskToStop() != nil {
			terminate()
		}
		select {
		case <-time.After(pollPause):
		case <-command.Ended:
			judge.Finish()
			publish(false)
			return nil
		}
	}
}
