package fault

import "github.com/trainspec/trainspec/runtime/job"

// inScripts holds the faults that the observer can inject into a watched script, in its faults.py.
// Whether one has anything to act on shows only as the script runs.
var inScripts = map[string]bool{
	meanOfMeans.name: true, lossTimesAccumulation.name: true, countBeforeShift.name: true, wrongHeadGradient.name: true,
	packsAttend.name: true, seesFuture.name: true, padMasksEOS.name: true, resumeFreezesRate.name: true,
	normPerRank.name: true, adapterSavedAsZero.name: true,
}

func appliesToScript(name string, j *job.Job) bool {
	return j.Trainer.Observe && inScripts[name] && (name != resumeFreezesRate.name || j.ResumeFrom != "")
}
