package reported

import (
	"math"
	"os"
	"path/filepath"
	"testing"
)

func TestLossesOfEvaluationsAreFoundInText(t *testing.T) {
	for text, want := range map[string][]Number{
		"validation loss: 1.250":                                {{"validation loss", 1.25, 0.0005}},
		"step 10: train loss 2.50, val loss 2.75":               {{"val loss", 2.75, 0.005}},
		`{"eval_loss": 3.5e-2, "eval_runtime": 0.31}`:           {{"eval_loss", 0.035, 0.0005}},
		"Test set: Average loss: 0.0412, Accuracy: 98.70":       {{"Test set: Average loss", 0.0412, 0.00005}},
		"| end of epoch 1 | valid loss 5.5 | valid ppl 244.7\r": {{"valid loss", 5.5, 0.05}, {"valid ppl", 244.7, 0.05}},
		"step 3 loss 2.25":                                      nil,
		"val_acc 0.93":                                          nil,
	} {
		expect(t, text, InText(text), want)
	}
}

func TestTablesReadAlikeHoweverTheyAreSaved(t *testing.T) {
	for _, content := range []string{
		"epoch,train_loss,val_loss\n0,2.5,\n0,,1.25\n", "Epoch;Train_Loss;val_loss\r\n\r\n0;2.5;1.25\r\n", "\ufeffval_loss\tepoch\n1.25\t0",
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, "metrics.csv")
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
		expect(t, content, Read([]string{dir, path, path + ".missing.log"}), []Number{{"val_loss", 1.25, 0.005}})
	}
}

func expect(t *testing.T, source string, got, want []Number) {
	t.Helper()
	for i, each := range got {
		if len(got) != len(want) || each.Label != want[i].Label || each.Value != want[i].Value || math.Abs(each.Rounding/want[i].Rounding-1) > 1e-9 {
			t.Errorf("%q gives %v, want %v", source, got, want)
		}
	}
	if len(got) == 0 && len(want) > 0 {
		t.Errorf("%q gives nothing, want %v", source, want)
	}
}

func FuzzLogs(f *testing.F) {
	f.Add("val loss 1.5e-3, ppl 2.0\n")
	f.Add("step,val_loss\n1,0.5e999999999999999999999\n")
	f.Fuzz(func(t *testing.T, text string) {
		for _, each := range append(InText(text), inTable([]byte(text))...) {
			if math.IsNaN(each.Value) || math.IsInf(each.Value, 0) || !(each.Rounding >= 0) {
				t.Errorf("%q gives %v", text, each)
			}
		}
	})
}
