package external

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/trainspec/trainspec/runtime/job"
)

// Each rank of this script is started by itself, as srun does it. They meet through a port that the first has opened.
const onTwoHosts = `
import os, time, torch, torch.distributed as dist
rank, kept = int(os.environ["RANK"]), os.environ["KEPT"]
if rank == 0:
    store = dist.TCPStore("127.0.0.1", 0, 2, True, wait_for_workers=False)
    os.symlink(str(store.port), kept + "/port")
else:
    while not os.path.islink(kept + "/port"):
        time.sleep(0.1)
    store = dist.TCPStore("127.0.0.1", int(os.readlink(kept + "/port")), 2)
dist.init_process_group("gloo", store=store, rank=rank, world_size=2)
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))
if os.environ.get("SHARDED"):
    from torch.distributed.fsdp import fully_shard
    fully_shard(model, mesh=dist.init_device_mesh("cpu", (2,)))
torch.manual_seed(rank)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for step in range(9):
    if os.environ.get("SHARDED") != "and never zeroed":
        optimizer.zero_grad()
    model(torch.randn(4, 4)).square().mean().backward()
    assert not (os.environ.get("FAILS") and rank == 1 and step == 1), "no such shard"
    dist.barrier()
    optimizer.step()
`

func auditTwoHosts(t *testing.T, isShared bool, setting string) (results [2]*job.Result, failures [2]error) {
	t.Parallel()
	shared, kept := [2]string{t.TempDir(), t.TempDir()}, t.TempDir()
	name, value, _ := strings.Cut(setting, " ")
	var hosts sync.WaitGroup
	for rank := range 2 {
		j := observedScript(t, onTwoHosts, nil)
		if j.SharedDir = shared[rank]; isShared {
			j.SharedDir = shared[0]
		}
		j.OutputDir, j.Trainer.KeepWrites = filepath.Join(j.SharedDir, fmt.Sprint(rank)), []string{kept}
		j.Trainer.Env = map[string]string{"RANK": fmt.Sprint(rank), "KEPT": kept, "GLOO_SOCKET_IFNAME": "lo", cmp.Or(name, "PLAIN"): cmp.Or(value, "1")}
		if err := os.Mkdir(j.OutputDir, 0o777); err != nil {
			t.Fatal(err)
		}
		hosts.Go(func() { results[rank], failures[rank] = Run(context.Background(), j, "cpu", nil) })
	}
	hosts.Wait()
	if left, _ := filepath.Glob(filepath.Join(shared[0], "hosts-*")); left != nil {
		t.Errorf("%s is left behind", left)
	}
	return results, failures
}

func TestHostsThatShareAFolderGiveOneVerdict(t *testing.T) {
	results, failures := auditTwoHosts(t, true, "")
	if err := cmp.Or(failures[:]...); err != nil {
		t.Fatal(err)
	}
	found := results[1].Audit.Findings
	if len(found) != 1 || found[0].Rule != "ranks_diverge" || !reflect.DeepEqual(results[0].Loss, results[1].Loss) || len(results[0].Audit.Findings) != 1 {
		t.Errorf("got %+v and %+v", results[0].Audit, results[1].Audit)
	}
}

func TestAHostLendsItsShardsAndIsNamedIfItDoesNotReport(t *testing.T) {
	results, failures := auditTwoHosts(t, false, "SHARDED")
	if err := cmp.Or(failures[:]...); err != nil {
		t.Fatal(err)
	}
	host, _ := os.Hostname()
	for rank, result := range results {
		if want := fmt.Sprintf("Nothing came from %s (rank %d)", host, 1-rank); !strings.Contains(fmt.Sprint(result.Audit.Seen), want) || result.Audit.Findings != nil {
			t.Errorf("want %q in %+v", want, result.Audit)
		}
	}
	if !slices.Contains(results[0].Audit.Held, "wrong_gradient") {
		t.Errorf("the model was not run again: %+v", results[0].Audit.Unchecked)
	}
}

func TestAHostAloneSeesGradientsThatAreNeverZeroed(t *testing.T) {
	results, failures := auditTwoHosts(t, false, "SHARDED and never zeroed")
	for rank, result := range results {
		if failures[rank] != nil || len(result.Audit.Findings) != 1 || result.Audit.Findings[0].Rule != "wrong_accumulation" {
			t.Errorf("got %+v, %v", result, failures[rank])
		}
	}
}

func TestAFailureOnOneHostIsToldOnTheOthers(t *testing.T) {
	_, failures := auditTwoHosts(t, true, "FAILS")
	for _, failure := range failures {
		if !strings.Contains(fmt.Sprint(failure), "no such shard") {
			t.Errorf("got %v", failure)
		}
	}
}
