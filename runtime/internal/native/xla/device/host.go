package device

import (
	"math"
	"os"
	"regexp"
	"runtime"
	"strconv"
)

// systemField is the first group that pattern matches in a file of /proc or /sys, or "".
func systemField(path, pattern string) string {
	text, _ := os.ReadFile(path) // absent on other systems
	if match := regexp.MustCompile("(?m)" + pattern).FindSubmatch(text); match != nil {
		return string(match[1])
	}
	return ""
}

func processorName() string {
	if name := systemField("/proc/cpuinfo", `^model name\s*: (.+)$`); name != "" {
		return name
	}
	return runtime.GOARCH
}

// processorFeatures decides whether code compiled on another machine runs on this one.
func processorFeatures() string {
	return systemField("/proc/cpuinfo", `^(?:flags|Features)\s*: (.+)$`)
}

// availableMemory is what the host and the container allow, or no limit where that is unknown.
func availableMemory() int64 {
	available := int64(math.MaxInt64)
	if kib, err := strconv.ParseInt(systemField("/proc/meminfo", `^MemAvailable:\s*(\d+)`), 10, 64); err == nil {
		available = kib << 10
	}
	if limit, err := strconv.ParseInt(systemField("/sys/fs/cgroup/memory.max", `^(\d+)`), 10, 64); err == nil {
		available = min(available, limit)
	}
	return available
}
