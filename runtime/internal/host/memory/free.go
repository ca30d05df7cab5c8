package memory

import (
	"context"
	"math"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Free is what jobs may share now, less a tenth for all else. It is 0 where it is unknown, so that jobs run one at a time.
func Free(onCard bool) (free Size) {
	if available, ok := number("/proc/meminfo", `^MemAvailable:\s*(\d+)`); ok {
		free.Host = min(available<<10, freeInContainer()) / 10 * 9
	}
	if onCard {
		free.Card = leastFree(describeCards()) / 10 * 9
	}
	return free
}

// freeInContainer is the container's limit, less what its processes hold, under either version of cgroups.
func freeInContainer() int64 {
	for _, files := range [][2]string{{"memory.max", "memory.stat"}, {"memory/memory.limit_in_bytes", "memory/memory.stat"}} {
		if limit, ok := number("/sys/fs/cgroup/"+files[0], `^(\d+)`); ok {
			held, _ := number("/sys/fs/cgroup/"+files[1], `^(?:anon|total_rss) (\d+)`)
			return limit - held
		}
	}
	return math.MaxInt64
}

// describeCards asks another program, because a process that has opened a card holds memory on it.
func describeCards() string {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	args := []string{"--query-gpu=memory.free,compute_mode", "--format=csv,noheader,nounits"}
	if visible := os.Getenv("CUDA_VISIBLE_DEVICES"); visible != "" {
		args = append(args, "--id="+visible)
	}
	table, _ := exec.CommandContext(ctx, "nvidia-smi", args...).Output() // without a table, nothing counts as free
	return string(table)
}

// leastFree reads nvidia-smi's table. A card in an exclusive mode admits no second process, so nothing is free on it.
func leastFree(table string) (least int64) {
	for i, line := range strings.Split(strings.TrimSpace(table), "\n") {
		free, mode, _ := strings.Cut(line, ", ")
		mib, err := strconv.ParseInt(free, 10, 64)
		if err != nil || mode != "Default" {
			return 0
		}
		if i == 0 || mib<<20 < least {
			least = mib << 20
		}
	}
	return least
}

// Kills counts the processes that the system has killed for memory. Tests replace it.
var Kills = func() int64 {
	kills, _ := number("/proc/vmstat", `^oom_kill (\d+)`)
	return kills
}

// number is the first group that pattern matches in a file of /proc or /sys.
func number(path, pattern string) (int64, bool) {
	text, _ := os.ReadFile(path) // absent on other systems
	match := regexp.MustCompile("(?m)" + pattern).FindSubmatch(text)
	if match == nil {
		return 0, false
	}
	n, err := strconv.ParseInt(string(match[1]), 10, 64)
	return n, err == nil
}
