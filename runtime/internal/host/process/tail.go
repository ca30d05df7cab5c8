package process

import (
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
)

const (
	tailBytes = 16 << 10
	// tailLines reaches past the 40 or so with which torchrun reports that a worker failed.
	tailLines = 60
)

// terminalCodes are colours, cursor movements and control characters other than line ends and tabs.
var terminalCodes = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]`)

// Tail is the end of a log, as plain text. It holds whole lines only, so that it cuts no secret
// into a piece that redaction would miss.
func Tail(logPath string) (string, error) {
	log, err := os.Open(logPath)
	if err != nil {
		return "", err
	}
	defer log.Close()
	size, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return "", err
	}
	end, err := io.ReadAll(io.NewSectionReader(log, max(0, size-tailBytes), tailBytes))
	text := terminalCodes.ReplaceAllString(strings.ToValidUTF8(string(end), "\uFFFD"), "")
	lines := strings.Split(strings.ReplaceAll(text, "\r", "\n"), "\n")
	if size > tailBytes {
		lines[0] = "…"
	}
	lines = slices.DeleteFunc(lines, func(line string) bool { return strings.TrimSpace(line) == "" })
	return strings.Join(lines[max(0, len(lines)-tailLines):], "\n"), err
}
