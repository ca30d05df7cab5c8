package train

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"hash/crc32"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/dataset/data"
	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/internal/native/engine"
	"github.com/trainspec/trainspec/runtime/internal/native/history"
	"github.com/trainspec/trainspec/runtime/internal/native/model"
	"github.com/trainspec/trainspec/runtime/internal/native/quant"
	"github.com/trainspec/trainspec/runtime/job"
)

// scripts/parity/record.py writes this directory.
const parityDir = "testdata/parity"

type reference struct {
	Config              map[string]json.RawMessage
	Tensors             map[string][]int
	Settings            json.RawMessage
	Rows                string
	LastLogits          []float64 `json:"last_logits"`
	TrainableParameters int64     `json:"trainable_parameters"`
	Loss                []float64
	GradNorm            []float64 `json:"grad_norm"`
	LearningRate        []float64 `json:"learning_rate"`
	EvalLoss            float64   `json:"eval_loss"`
	Curves              map[string][]float64
	// LossWithout is the first loss with each of the config's features off, and with "nothing" off.
	LossWithout map[string]float64 `json:"loss_without"`
	// These are the adapter that DPO starts from, and its reference policy.
	Adapter   map[string][]int
	Reference *reference
	// Packed holds GPTQ's tensors, which stand for their layers' weights.
	Packed map[string]struct {
		Shape  []int
		Values []float64
	}
}

// formula is the recording script's.
func formula(name string, dimensions []int) tensor.Tensor {
	n, centre := 1, 0.0
	for _, length := range dimensions {
		n *= length
	}
	if len(dimensions) == 1 && strings.HasSuffix(name, ".weight") {
		centre = 1
	}
	values, start := make([]float32, n), crc32.ChecksumIEEE([]byte(name))
	for i := range values {
		x := (uint32(i) + start) * 2654435761
		x = (x ^ x>>15) * 2246822519
		values[i] = float32((float64(x^x>>13)/(1<<32)-0.5)/2 + centre)
	}
	return tensor.Of(values, dimensions...)
}

func readReference(t testing.TB, name string) reference {
	return readFixture[reference](t, parityDir, "cases", name+".json")
}

func formulaTensors(shapes map[string][]int) map[string]tensor.Lazy {
	tensors := map[string]tensor.Lazy{}
	for name, dimensions := range shapes {
		value := formula(strings.TrimPrefix(name, model.AdapterPrefix), dimensions)
		tensors[name] = tensor.Lazy{Shape: value.Shape, Fetch: func() []byte { return value.Data }}
	}
	return tensors
}

// checkpoint writes the reference's model directory.
func (r reference) checkpoint(t testing.TB) string {
	tensors := formulaTensors(r.Tensors)
	for name, packed := range r.Packed {
		value := tensor.Of(convert[int32](packed.Values), packed.Shape...)
		if module, isScales := strings.CutSuffix(name, ".scales"); isScales {
			value = tensor.Of(convert[float32](packed.Values), packed.Shape...).As(model.StorageType("fp16"))
			delete(tensors, module+".weight")
		}
		tensors[name] = tensor.Lazy{Shape: value.Shape, Fetch: func() []byte { return value.Data }}
	}
	return writeDirectory(t, "config.json", r.Config, "model.safetensors", tensors)
}

func convert[T int32 | float32](values []float64) (converted []T) {
	for _, value := range values {
		converted = append(converted, T(value))
	}
	return converted
}

func writeDirectory(t testing.TB, configName string, config any, tensorsName string, tensors map[string]tensor.Lazy) string {
	dir := t.TempDir()
	err := errors.Join(history.WriteJSON(filepath.Join(dir, configName), config), tensor.Write(filepath.Join(dir, tensorsName), tensors))
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

func parityRows(t testing.TB, name string) *job.Dataset {
	rows, format := readFixture[map[string][]map[string]any](t, parityDir, "rows.json"), "tokens"
	if name == "pairs" {
		format = "preference"
	}
	return &job.Dataset{Rows: rows[name], Format: format, LongRows: "drop", Split: "train"}
}

func (r reference) job(t testing.TB, settings ...string) *job.Job {
	j := newJob(t, append([]string{`{"shuffle": false}`, string(r.Settings)}, settings...)...)
	j.Model, j.Dataset, j.EvalDataset = &job.Model{Source: r.checkpoint(t)}, parityRows(t, r.Rows), parityRows(t, r.Rows)
	if r.Rows == "long" {
		j.SequenceLen = 128
	}
	if r.Reference != nil {
		j.DPO.Reference = &job.Model{Source: r.Reference.checkpoint(t)}
	}
	if r.Adapter != nil {
		config := map[string]any{"peft_type": "LORA", "r": j.LoRA.R, "lora_alpha": j.LoRA.Alpha}
		j.LoRA.Adapter = writeDirectory(t, "adapter_config.json", config, model.AdapterFile, formulaTensors(r.Adapter))
	}
	return j
}

// wantCurves allows for rewards, which are small differences of large sums, and start at 0.
func (r reference) wantCurves(t testing.TB, got *job.Result) {
	t.Helper()
	wantSameCurves(t, got, &job.Result{Loss: r.Loss, GradNorm: r.GradNorm, EvalLoss: []float64{r.EvalLoss}}, 1e-5)
	if len(got.Curves) != len(r.Curves) {
		t.Errorf("got the curves %v, want %v", got.Curves, r.Curves)
	}
	for name, want := range r.Curves {
		if !slices.EqualFunc(got.Curves[name], want, func(a, b float64) bool { return math.Abs(a-b) <= 1e-5*(1+math.Abs(b)) }) {
			t.Errorf("%s is\n%v, want\n%v", name, got.Curves[name], want)
		}
	}
}

// logits are those of a sample's tokens, on one rank.
func logits(tr *trainer, sample data.Sample) [][]float32 {
	pass := tr.Forward(tr.Split([]data.Row{{sample}}, 0)[0], engine.Mode{})
	defer pass.Release()
	return slices.Collect(slices.Chunk(pass.Logits().Floats(), tr.Model.Vocabulary))[:len(sample.IDs)]
}

func TestParity(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(parityDir, "cases", "*.json"))
	if len(files) == 0 {
		t.Fatal("no references")
	}
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".json")
		t.Run(name, func(t *testing.T) {
			want := readReference(t, name)
			tr := startTrainer(t, want.job(t), 0)
			for _, w := range tr.Model.Weights {
				if strings.Contains(w.Name, "lora_A") {
					tr.SetValue(w, formula(w.Name, w.Shape.Dimensions))
				}
			}
			first := logits(tr, tr.plan.Train[0][0])
			for i, logit := range first[len(first)-1] {
				if !(math.Abs(float64(logit)-want.LastLogits[i]) <= 1e-4) {
					t.Fatalf("logit %d = %g, want %g (%v)", i, logit, want.LastLogits[i], tr.Err())
				}
			}
			got := finish(t, tr)
			want.wantCurves(t, got)
			for feature, loss := range want.LossWithout {
				if feature != "nothing" && math.Abs(loss/want.LossWithout["nothing"]-1) < 1e-4 {
					t.Errorf("the rows do not show the %s", feature)
				}
			}
			wantClose(t, "learning_rate", got.LearningRate, want.LearningRate, 1e-12)
			if got.TrainableParameters != want.TrainableParameters {
				t.Errorf("%d trainable parameters, want %d", got.TrainableParameters, want.TrainableParameters)
			}
			if limit := tr.job.MaxGradNorm; slices.Max(got.GradNorm) <= limit {
				t.Errorf("clipping at %g was never active", limit)
			}
		})
	}
}

func TestPretrainedParity(t *testing.T) {
	if testing.Short() {
		t.Skip("downloads models")
	}
	type pretrained struct {
		Source   string
		Loss     float64
		GradNorm float64 `json:"grad_norm"`
	}
	for name, want := range readFixture[map[string]pretrained](t, parityDir, "pretrained.json") {
		t.Run(name, func(t *testing.T) {
			j := newJob(t, `{"max_steps": 1, "micro_batch_size": 2, "optimizer": "sgd", "eval_on_start": true}`)
			j.Model, j.Dataset = &job.Model{Source: want.Source}, parityRows(t, "short")
			j.Dataset.Rows = j.Dataset.Rows[:2]
			j.EvalDataset = j.Dataset
			tr := startTrainer(t, j, 0)
			got := finish(t, tr)
			wantClose(t, "eval_loss", got.EvalLoss[:1], []float64{want.Loss}, 1e-4)
			if !tr.Model.Embedding.Random { // GPT-2 trains with dropout
				wantSameCurves(t, got, &job.Result{Loss: []float64{want.Loss}, GradNorm: []float64{want.GradNorm}}, 1e-4)
			}
		})
	}
}

func TestNF4MatchesBitsAndBytes(t *testing.T) {
	want := readFixture[struct {
		Shape       []int
		Codes       string
		ScaleCodes  string    `json:"scale_codes"`
		GroupScales []float64 `json:"group_scales"`
		Mean        float64
	}](t, parityDir, "nf4.json")
	values := formula("nf4", want.Shape).Floats()
	for i, x := range values {
		values[i] = x * x * x
	}
	parts := quant.EncodeNF4(values)
	if hex.EncodeToString(parts[0]) != want.Codes {
		t.Error("the codes differ")
	}
	if got := hex.EncodeToString(parts[1]); !strings.HasPrefix(got, want.ScaleCodes) {
		t.Errorf("the scales' codes are\n%s, want\n%s", got, want.ScaleCodes)
	}
	var scales []float64
	for _, scale := range tensor.View[float32](slices.Concat(parts[2], parts[3])) {
		scales = append(scales, float64(scale))
	}
	wantClose(t, "scales and mean", scales, append(want.GroupScales, want.Mean), 1e-5)
}
