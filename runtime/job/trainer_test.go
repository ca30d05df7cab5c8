package job

import (
	"strings"
	"testing"
)

func TestScriptName(t *testing.T) {
	for command, want := range map[string]string{
		"python src/train.py --key secret":                        "train.py",
		"python -m lab.train --config big.py":                     "lab.train",
		"python -m torch.distributed.run --nproc-per-node 2 a.py": "a.py",
		"torchrun --nproc-per-node 2 -m lab.train":                "lab.train",
		"python -m torch.distributed.run --module lab.train":      "lab.train",
		"jupyter execute notes/train.ipynb":                       "train.ipynb",
		"/usr/bin/trl sft --script=x.py":                          "trl",
	} {
		if got := (Trainer{Command: strings.Fields(command)}).ScriptName(); got != want {
			t.Errorf("%s is named %s", command, got)
		}
	}
}
