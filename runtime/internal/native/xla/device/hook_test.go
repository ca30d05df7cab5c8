package device

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// The C compiler compares each slot and field of hook.h with PJRT's own header.
func TestHookMatchesThePJRTHeader(t *testing.T) {
	headerDir, err := exec.Command("go", "list", "-f", "{{.Dir}}", "github.com/gomlx/go-xla/pkg/pjrt").Output()
	if err != nil {
		t.Fatal(err)
	}
	ours, err := os.ReadFile("hook.h")
	if err != nil {
		t.Fatal(err)
	}
	program := "#include \"pjrt_c_api.h\"\n#include \"hook.h\"\n"
	same := func(a, b string) { program += fmt.Sprintf("_Static_assert(%s == %s, %[1]q);\n", a, b) }
	for _, slot := range regexp.MustCompile(`SLOT_(\w+) =`).FindAllSubmatch(ours, -1) {
		same(fmt.Sprintf("offsetof(Api, slots[SLOT_%s])", slot[1]), fmt.Sprintf("offsetof(PJRT_Api, PJRT_%s)", slot[1]))
	}
	for _, args := range regexp.MustCompile(`typedef struct \{([^{}]*)\} (\w+_Args);`).FindAllSubmatch(ours, -1) {
		for _, field := range regexp.MustCompile(`([a-z_]+)(\)\(void \*\))?;`).FindAllSubmatch(args[1], -1) {
			same(fmt.Sprintf("offsetof(%s, %s)", args[2], field[1]), fmt.Sprintf("offsetof(PJRT_%s, %s)", args[2], field[1]))
		}
	}
	if checks := strings.Count(program, "_Static_assert"); checks < 30 {
		t.Fatalf("found only %d things to check", checks)
	}
	compiler := exec.Command("cc", "-fsyntax-only", "-I.", "-I"+strings.TrimSpace(string(headerDir)), "-xc", "-")
	compiler.Stdin = strings.NewReader(program)
	if output, err := compiler.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}
