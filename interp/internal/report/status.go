package report

import (
	"fmt"
	"slices"
)

// Status is a verdict. The order is from least to most severe, so merging is max.
type Status int

// The statuses.
const (
	Skip Status = iota
	Pass
	Fail
	Error
)

var statusNames = []string{Skip: "skip", Pass: "pass", Fail: "fail", Error: "error"}

func (s Status) String() string { return statusNames[s] }

// MarshalText writes the status's name.
func (s Status) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads a status's name.
func (s *Status) UnmarshalText(text []byte) error {
	index := slices.Index(statusNames, string(text))
	if index < 0 {
		return fmt.Errorf("unknown status %q", text)
	}
	*s = Status(index)
	return nil
}
