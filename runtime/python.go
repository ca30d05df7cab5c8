package runtime

import (
	"context"

	"github.com/trainspec/trainspec/runtime/internal/external"
)

// PythonPackages lists what is installed in the Python that external trainers use, by pip's
// names in lower case. It is empty without a working Python.
func PythonPackages(ctx context.Context) []string {
	packages, _ := external.PythonPackages(ctx)
	return packages
}
