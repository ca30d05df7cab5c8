package lint

import (
	"os"
	"regexp"
	"slices"
	"testing"
)

func TestEachRuleHasASectionInTheManual(t *testing.T) {
	page, err := os.ReadFile("../../../docs/lint.md")
	if err != nil {
		t.Fatal(err)
	}
	var sections []string
	for _, heading := range regexp.MustCompile(`(?m)^## (.*)$`).FindAllSubmatch(page, -1) {
		sections = append(sections, string(heading[1]))
	}
	if !slices.Equal(sections, ruleNames()) {
		t.Errorf("the page has %v, and the rules are %v", sections, ruleNames())
	}
}
