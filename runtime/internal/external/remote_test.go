package external

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/native/xla/plugin"
	"github.com/trainspec/trainspec/runtime/job"
)

// mockServer stands for every server: it is each library's address, and the proxy for all others.
type mockServer struct {
	*httptest.Server
	mu       sync.Mutex
	requests []string
}

func newMockServer(t *testing.T, reached func()) *mockServer {
	m := &mockServer{}
	m.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.requests = append(m.requests, r.Method+" "+r.RequestURI)
		if r.Method != http.MethodConnect {
			reached()
		}
		w.WriteHeader(http.StatusNotFound)
	}))
	t.Cleanup(m.Close)
	return m
}

func (m *mockServer) environment(t *testing.T) map[string]string {
	return map[string]string{
		"SERVER": m.URL, "HF_ENDPOINT": m.URL, "http_proxy": m.URL, "https_proxy": m.URL, "no_proxy": "127.0.0.1", "HTTP_PROXY": m.URL, "HTTPS_PROXY": m.URL,
		"NO_PROXY": "127.0.0.1", "HOME": t.TempDir(), "HF_HOME": t.TempDir(), "HF_HUB_OFFLINE": "0", "PYTHONPATH": os.Getenv("TRAINSPEC_TEST_TRACKERS"),
	}
}

// heldBackFrom runs a script that must come to its end, and returns the requests that it sent.
func heldBackFrom(t *testing.T, script string) (*job.HeldBack, []string) {
	server := newMockServer(t, func() {})
	j := observedScript(t, "import os\nSERVER = os.environ['SERVER']\n"+script, nil)
	j.Trainer.Env, j.Observation.Stop = server.environment(t), false
	result, err := Run(t.Context(), j, "cpu", nil)
	if ended, ok := errors.AsType[*job.TrainerError](err); ok && strings.HasPrefix(err.Error(), "the script never") {
		return ended.Launch.HeldBack, server.requests
	} else if err != nil {
		t.Fatal(err)
	}
	return result.Launch.HeldBack, server.requests
}

// reachesServer shows that the mock would notice: it runs a script unwatched, until its first request.
func reachesServer(t *testing.T, script string) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	server := newMockServer(t, cancel)
	j := observedScript(t, "import os\nSERVER = os.environ['SERVER']\n"+script, nil)
	j.Trainer.Env, j.Trainer.Observe, j.Observation, j.MaxSteps = server.environment(t), false, nil, nil
	j.Trainer.Metrics = []job.MetricSource{{Format: "regex", Pattern: `loss=(?P<loss>\d)`}}
	if _, err := Run(ctx, j, "cpu", nil); ctx.Err() == nil {
		t.Errorf("unwatched, it sends nothing either: %v", err)
	}
}

func needsModule(t *testing.T, module string) {
	python, err := plugin.Python()
	find := exec.Command(python, "-c", "import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))", module)
	if find.Env = []string{"PYTHONPATH=" + os.Getenv("TRAINSPEC_TEST_TRACKERS")}; err != nil || find.Run() != nil {
		t.Skip("needs the Python module " + module)
	}
}

// Each script asks in so many words to be online.
var trackerScripts = []struct{ name, module, script string }{
	{"W&B", "wandb", `os.environ.update(WANDB_BASE_URL=SERVER, WANDB_MODE="online")
import wandb
wandb.login(key="a" * 40)
run = wandb.init(project="p", id="real-run", resume="allow", mode="online")
run.log({"loss": 1})
run.log_artifact(__file__, name="code")
run.finish()`},
	{"MLflow", "mlflow", `import mlflow
mlflow.set_tracking_uri(SERVER)
mlflow.set_experiment("e")
with mlflow.start_run() as run:
    mlflow.log_metric("loss", 1)
    mlflow.log_artifact(__file__)
assert mlflow.MlflowClient(SERVER).get_run(run.info.run_id).data.metrics == {"loss": 1}
mlflow.MlflowClient(SERVER, SERVER).create_registered_model("m")`},
	{"Comet", "comet_ml", `os.environ["COMET_URL_OVERRIDE"] = SERVER + "/clientlib/"
import comet_ml
for experiment in (lambda: comet_ml.Experiment(api_key="a" * 25, project_name="p"), lambda: comet_ml.start(api_key="a" * 25, online=True)):
    run = experiment()
    run.log_metric("loss", 1)
    run.end()`},
	{"Neptune", "neptune_scale", `import base64, json, neptune_scale
token = base64.b64encode(json.dumps({"api_address": SERVER, "api_url": SERVER, "api_key": "k"}).encode()).decode()
if __name__ == "__main__":
    with neptune_scale.Run(project="w/p", api_token=token, run_id="r", mode="async") as run:
        run.log_metrics({"loss": 1}, step=1)`},
	{"ClearML", "clearml", `os.environ.update(CLEARML_API_HOST=SERVER, CLEARML_API_ACCESS_KEY="a", CLEARML_API_SECRET_KEY="b")
import clearml
task = clearml.Task.init("p", "t")
task.get_logger().report_scalar("loss", "train", 1, 1)
task.close()`},
	{"SwanLab", "swanlab", `import swanlab
swanlab.login(api_key="a" * 21, host=SERVER)
swanlab.init(project="p", mode="cloud")
swanlab.log({"loss": 1})
swanlab.finish()`},
	{"Trackio", "trackio", `import trackio
trackio.init("p", space_id="me/dashboard")
trackio.log({"loss": 1})
trackio.finish()`},
}

func TestTrackersReachNoServer(t *testing.T) {
	for _, c := range trackerScripts {
		t.Run(c.module, func(t *testing.T) {
			t.Parallel()
			needsModule(t, c.module)
			held, requests := heldBackFrom(t, c.script)
			requests = slices.DeleteFunc(requests, func(r string) bool { return strings.HasPrefix(r, "CONNECT updates.") }) // ClearML looks for a newer version
			if len(requests) > 0 || !slices.Equal(held.Offline, []string{c.name}) {
				t.Errorf("it sent %q, and offline were %q", requests, held.Offline)
			}
			reachesServer(t, c.script)
		})
	}
}

func TestUploadsToTheHubAreHeldBackAndListed(t *testing.T) {
	t.Parallel()
	needsModule(t, "datasets")
	const script = `import torch, datasets, huggingface_hub as hub, transformers as tf
os.environ["HF_TOKEN"] = "made-up"
model = tf.LlamaForCausalLM(tf.LlamaConfig(vocab_size=64, hidden_size=16, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2))
rows = [{"input_ids": row, "labels": row} for row in torch.randint(3, 64, (16, 8))]
args = tf.TrainingArguments("out", max_steps=2, save_steps=1, push_to_hub=True, hub_model_id="me/trainer", report_to="none", use_cpu=True)
trainer = tf.Trainer(model, args, train_dataset=rows)
trainer.train()
trainer.push_to_hub()
model.push_to_hub("me/model")
datasets.Dataset.from_dict({"a": [1]}).push_to_hub("me/rows")
hub.upload_file(path_or_fileobj=b"x", path_in_repo="best.pt", repo_id="me/file")
hub.HfApi().delete_repo("me/old")`
	held, requests := heldBackFrom(t, script)
	for _, request := range requests {
		if !strings.HasPrefix(request, "GET ") && !strings.HasPrefix(request, "HEAD ") {
			t.Error("it sent", request)
		}
	}
	for _, want := range []string{"create_repo me/trainer", "upload_folder me/trainer [out]", "create_commit me/model", "push_to_hub me/rows", "upload_file me/file [best.pt]", "delete_repo me/old"} {
		if !strings.Contains(fmt.Sprint(held.Uploads), want) {
			t.Errorf("%s is not among %v", want, held.Uploads)
		}
	}
	reachesServer(t, "import huggingface_hub\nhuggingface_hub.HfApi().delete_repo('me/old', token='made-up')")
}
