package observer

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// isolatingOption matches Python's options that keep the observer out, also where they are run together.
var isolatingOption = regexp.MustCompile(`^-[bBdiOPqRsuvx]*([IES])`)

// WhyUnwatched explains a process that has loaded PyTorch without the observer. It is empty for any other.
func WhyUnwatched(pid int) string {
	// These are empty if the process has just ended.
	mappings, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	if !bytes.Contains(mappings, []byte("/libtorch_cpu.")) || bytes.Contains(mappings, []byte(requestName)) || len(line) == 0 {
		return ""
	}
	args := strings.Split(string(line), "\x00")
	program := filepath.Base(args[0])
	for i := 1; i < len(args) && args[i] != "-m" && args[i] != "-c"; i++ {
		if option := isolatingOption.FindStringSubmatch(args[i]); option != nil {
			return fmt.Sprintf("%s runs with -%s, so it does not load trainspec's hooks from PYTHONPATH. Leave that option out", program, option[1])
		} else if args[i] == "-X" || args[i] == "-W" {
			i++
		} else if !strings.HasPrefix(args[i], "-") {
			break
		}
	}
	return program + " uses PyTorch without trainspec's hooks, which need an ordinary Python 3.9 or later that reads PYTHONPATH"
}
