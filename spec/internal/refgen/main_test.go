package main

import (
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/diff"
)

func TestPageIsCurrent(t *testing.T) {
	committed, err := os.ReadFile(pagePath)
	if err != nil {
		t.Fatal(err)
	}
	if changes := diff.Diff("committed", committed, "generated", []byte(render())); changes != nil {
		t.Errorf("run go generate ./spec/...\n%s", changes)
	}
}
