package report

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/job"
)

func TestManyFilesCrowdNoCheckpointOut(t *testing.T) {
	files := job.FileChanges{
		{Path: "/.git/index", Change: job.Created}, {Path: "/out/best", Change: job.Deleted}, {Path: "/out/older", Change: job.Moved, Content: "/out/best"},
	}
	for i := range 9 {
		files = append(files, job.FileChange{Path: fmt.Sprint("/data/", i), Change: job.Created})
	}
	files = append(files, job.FileChange{Path: "/out/checkpoint", Change: job.Created, Folder: true})
	const want = "held back: it would have moved or linked /out/best to /out/older; created /data/0 and 8 files beside it, /out/checkpoint/, /.git/index. "
	if lines := heldBackLines("it", &job.HeldBack{Dir: "/writes", Files: files}); len(lines) != 1 || !strings.HasPrefix(lines[0], want) {
		t.Errorf("got %q", lines)
	}
}
