package diag

import (
	"slices"
	"strings"
	"testing"
)

// Each command has its words parted by blanks, with · for a blank within one, and its secrets in «».
var commands = []string{
	"python train.py --hub_token «abc» --wandb_api_key=«k3y» --hf-token=«x» -password «two·words»",
	"env WANDB_API_KEY=«abc» AWS_SECRET_ACCESS_KEY=«a/b+c» TOKENIZERS_PARALLELISM=false python train.py",
	"python train.py --db postgres://me:«p@ss»@host/db --repo https://«abcdefghijklmnopqrstuv»@host/x",
	"python train.py hub.token=«abc» +logger.api_key=«def» --data https://host/x?token=«ghi»&page=2",
	`bash -c HF_TOKEN=«abc»·python·train.py·--api-key·'«d·e»'·--token·$FROM_ENV`,
	`python train.py --config {"api_key":·"«abc»",·"lr":·1} --header Authorization:·Bearer·«xyz»`,
	"python train.py «hf_abcdefghijklmnopqrstuvwxyzABCDEFGH»",
	"python train.py --pad_token <pad> --eos_token=END --max_new_tokens 20 --tokenizer gpt2 --use_auth_token --lr 1e-3",
	"python train.py --label_key target --use_auth_token True --num_token 5 --data https://host:8080/a@b --ssh git@host:repo",
}

func wordsOf(command string) []string {
	words := strings.Fields(command)
	for i := range words {
		words[i] = strings.ReplaceAll(words[i], "·", " ")
	}
	return words
}

var unmarked = strings.NewReplacer("«", "", "»", "").Replace

func TestFindSecrets(t *testing.T) {
	for _, command := range commands {
		words := wordsOf(unmarked(command))
		for _, s := range slices.Backward(FindSecrets(words)) {
			words[s.Word] = words[s.Word][:s.Start] + "«" + words[s.Word][s.Start:s.End] + "»" + words[s.Word][s.End:]
		}
		if want := wordsOf(command); !slices.Equal(words, want) {
			t.Errorf("got  %q\nwant %q", words, want)
		}
	}
}

func FuzzFindSecrets(f *testing.F) {
	for _, command := range commands {
		f.Add(unmarked(command))
	}
	f.Fuzz(func(t *testing.T, command string) {
		words := wordsOf(command)
		var last CommandSecret
		for _, s := range FindSecrets(words) {
			if s.Start >= s.End || s.End > len(words[s.Word]) || s.Word < last.Word || s.Word == last.Word && s.Start < last.End {
				t.Fatalf("%+v follows %+v", s, last)
			}
			last = s
		}
		var secrets Secrets
		secrets.AddCommand(words)
		secrets.Redact(&words)
	})
}
