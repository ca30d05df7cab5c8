//go:build linux && amd64

package sandbox

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/job"
)

func describeChanges(changes job.FileChanges, dir string) string {
	var lines strings.Builder
	for _, change := range changes {
		fmt.Fprintln(&lines, change.Change, strings.TrimPrefix(change.Path, dir+"/"))
	}
	return lines.String()
}

func textOf(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}

func TestALaunchersCommandsChangeOnlyItsView(t *testing.T) {
	dir := folderOf(t, map[string]string{
		"out/checkpoint-8/model": "eight", "out/checkpoint-9/model": "nine", "out/best": "trained", "log": "old\n", "config": "rate=1\n", "lock": "", "tool": "",
	})
	output, outcome := harmless(t, shell(`
		rm -r out/checkpoint-8
		mv out/checkpoint-9 out/last
		echo untrained > out/best
		echo new >> log
		sed -i s/1/2/ config
		exec 3<> lock
		chmod 700 tool
		tar cf - out | (mkdir copy && tar xf - -C copy)
		find out copy -type f | sort
		cat out/best out/last/model log config`), dir, Options{})
	same(t, "the outputs", output, "copy/out/best\ncopy/out/last/model\nout/best\nout/last/model\nuntrained\nnineold\nnew\nrate=2\n")
	same(t, "the changes", describeChanges(outcome.Changes, dir),
		"replaced config\ncreated copy\nappended log\nreplaced out/best\ndeleted out/checkpoint-8\ndeleted out/checkpoint-9\nmoved out/last\ntouched tool\n")
	same(t, "the kept copies", textOf(outcome.Changes.Locate(dir+"/out/best")), "untrained\n")
}

func TestDatabasesAndMappedFilesChangeOnlyInTheView(t *testing.T) {
	dir := folderOf(t, map[string]string{"weights": "trained"})
	const connect = "import mmap, sqlite3\ndb = sqlite3.connect('runs.db', isolation_level=None)\n"
	setUp := exec.Command("python3", "-c", connect+"db.executescript('pragma journal_mode=wal; create table runs(n); insert into runs values (1)')")
	if setUp.Dir = dir; setUp.Run() != nil {
		t.Skip("needs Python with SQLite")
	}
	c := shell(`python3 -c "$CODE"`)
	c.Env["CODE"] = connect + `
reader = sqlite3.connect('runs.db')
db.execute('insert into runs values (2)')
print(reader.execute('select sum(n) from runs').fetchone())
with open('weights', 'r+b') as file:
    mmap.mmap(file.fileno(), 0)[:2] = b'dr'
print(open('weights').read())`
	output, outcome := harmless(t, c, dir, Options{})
	same(t, "the outputs", output, "(3,)\ndrained\n")
	same(t, "the kept copies", textOf(outcome.Changes.Locate(dir+"/weights")), "drained")
}

func TestALargeFileIsNotCopiedToBeReadReplacedRenamedOrDeleted(t *testing.T) {
	const size = 50_000_000_000
	dir := folderOf(t, map[string]string{"read": "", "overwritten": "", "replaced": "", "deleted": "", "folder/renamed": ""})
	for _, name := range []string{"read", "overwritten", "replaced", "deleted", "folder/renamed"} {
		must(t, os.Truncate(filepath.Join(dir, name), size))
	}
	o := Options{Output: folderOf(t, nil)}
	c := shell(`
		head -c 1 read | wc -c
		echo new > overwritten
		echo new > new && mv new replaced
		rm deleted
		mv folder older && touch older/renamed -c --date=yesterday --no-dereference && ln read linked
		stat -c %s overwritten replaced older/renamed linked`)
	output, _ := harmless(t, c, dir, o)
	same(t, "the outputs", output, fmt.Sprint("1\n4\n4\n", size, "\n", size, "\n"))
	must(t, filepath.WalkDir(o.Output, func(path string, entry fs.DirEntry, err error) error {
		if info, _ := entry.Info(); info.Size() > 1<<20 {
			t.Error("a copy was made:", path)
		}
		return err
	}))
}

func TestTemporaryFilesAndSharedMemoryAreItsOwnAndGoAway(t *testing.T) {
	name := fmt.Sprint("sandbox-test-", os.Getpid())
	o := Options{Output: folderOf(t, nil)}
	output, outcome := run(t, shell(`
		echo shared > /dev/shm/`+name+` && cat /dev/shm/`+name+`
		ls -A "$TMPDIR" | wc -l && mkdir "$TMPDIR/locked" && touch "$TMPDIR/locked/file" && chmod 0 "$TMPDIR/locked"
		echo "$TMPDIR"`), folderOf(t, nil), o)
	lines := strings.Split(output, "\n")
	same(t, "the outputs", strings.Join(lines[:2], " "), "shared 0")
	same(t, "the changes", describeChanges(outcome.Changes, ""), "")
	for _, path := range []string{"/dev/shm/" + name, "/dev/shm/" + filepath.Base(lines[2]), lines[2], filepath.Join(o.Output, tempName)} {
		if _, err := os.Lstat(path); err == nil {
			t.Error(path, "is left")
		}
	}
}

func TestKeptWritesAreRealAndNoOthers(t *testing.T) {
	dir := folderOf(t, map[string]string{"data/old": "old", "model": "trained", "results.json": "{}"})
	o := Options{Keep: []string{dir + "/data", dir + "/new/download", dir + "/results.json"}}
	_, outcome := run(t, shell(`
		rm data/old && echo rows > "$TMPDIR/part" && mv "$TMPDIR/part" data/rows
		mkdir -p new/download && echo more > new/download/rows && echo stray > new/stray
		echo 1 > results.tmp && mv results.tmp results.json
		ln -s ../model data/link && echo untrained > data/link
		ln model data/linked && echo more >> data/linked`), dir, o)
	for name, want := range map[string]string{"data/old": "", "data/rows": "rows\n", "new/download/rows": "more\n", "new/stray": "", "results.json": "1\n", "model": "trained"} {
		same(t, name, textOf(filepath.Join(dir, name)), want)
	}
	same(t, "the changes", describeChanges(outcome.Changes, dir), "replaced model\ncreated new/stray\n")
}

func TestCachesAreSharedUnlessTheyHoldTheUsersFiles(t *testing.T) {
	dir := folderOf(t, map[string]string{"home/": "", "project/": "", "tmp/": "", "cache/model": "trained"})
	c := shell(`
		for folder in ~/.cache/{huggingface/hub,torch,pip} ~/.triton ../hf-data $TMPDIR/data-gym-cache; do mkdir -p $folder && echo cached > $folder/file; done
		echo secret > ~/.cache/huggingface/token
		HF_HUB_CACHE=../cache TRITON_CACHE_DIR=. bash -c 'rm ../cache/model; mkdir ../cache/models--a--b; echo cached | tee file ../cache/models--a--b/file'`)
	c.Env = map[string]string{"HOME": dir + "/home", "TMPDIR": dir + "/tmp", "HF_DATASETS_CACHE": dir + "/hf-data", "XDG_CACHE_HOME": "", "HF_HOME": "", "TRITON_HOME": ""}
	o := Options{Output: folderOf(t, nil)}
	run(t, c, dir+"/project", o)
	for _, folder := range []string{"home/.cache/huggingface/hub", "home/.cache/torch", "home/.cache/pip", "home/.triton", "hf-data", "tmp/data-gym-cache", "cache/models--a--b"} {
		same(t, folder, textOf(filepath.Join(dir, folder, "file")), "cached\n")
	}
	token := dir + "/home/.cache/huggingface/token"
	same(t, "the other files", textOf(dir+"/cache/model")+textOf(dir+"/project/file")+textOf(token)+textOf(filepath.Join(o.Output, StoreName, token)), "trained")
}

func TestAKeptDatabaseBringsItsJournal(t *testing.T) {
	dir := folderOf(t, map[string]string{"runs.db-wal": "stale"})
	run(t, shell(`echo new > runs.db && rm runs.db-wal && echo pending > runs.db-journal`), dir, Options{Keep: []string{dir + "/runs.db"}})
	same(t, "the journals", textOf(dir+"/runs.db-wal")+textOf(dir+"/runs.db-journal"), "pending\n")
}

func TestAFolderThatWouldOnlyLeadToACacheDoesNotStay(t *testing.T) {
	home := folderOf(t, nil)
	c := shell(`mkdir -p ~/.cache/tool && touch ~/.cache/tool/file`)
	c.Env = map[string]string{"HOME": home, "XDG_CACHE_HOME": ""}
	_, outcome := run(t, c, folderOf(t, nil), Options{})
	same(t, "the real files", fmt.Sprint(listNames(home)), "[[]  <nil>]")
	same(t, "the changes", describeChanges(outcome.Changes, home), "created .cache\n")
}

func TestDataThatWasStagedInTheTemporaryFolderIsFound(t *testing.T) {
	staged := folderOf(t, map[string]string{"data/rows": "rows\n"})
	c := shell(`cat $TMPDIR/data/rows && rm -r $TMPDIR/data && test ! -e $TMPDIR/data && touch $TMPDIR/new`)
	c.Env["TMPDIR"] = staged
	output, outcome := harmless(t, c, staged, Options{})
	same(t, "the outputs", output, "rows\n")
	same(t, "the changes", describeChanges(outcome.Changes, staged), "deleted data\n")
}

func TestRenamingTheFolderThatHoldsOursOrAKeptOneLeavesNoGhosts(t *testing.T) {
	for _, keeps := range []bool{true, false} {
		dir := folderOf(t, map[string]string{"out/model": "trained", "out/deep/log": "old", "out/deep/ours/": ""})
		o := Options{Output: dir + "/out/deep/ours"}
		if keeps {
			o = Options{Keep: []string{dir + "/out/deep/ours"}}
		}
		before := fingerprint(t, dir, "out/deep/ours")
		output, outcome := run(t, shell(`mv out older && mkdir -p out/deep && touch out/new && find * -type f | sort && cat older/model older/deep/log`), dir, o)
		same(t, "the outputs", output, "older/deep/log\nolder/model\nout/new\ntrainedold")
		same(t, "the real files", fingerprint(t, dir, "out/deep/ours"), before)
		same(t, "the files that the changes lead to", textOf(outcome.Changes.Locate(dir+"/older/deep/log"))+textOf(outcome.Changes.Locate(dir+"/out/model")), "old")
	}
}

func TestClearingTheFolderThatHoldsOursLosesNothing(t *testing.T) {
	dir := folderOf(t, map[string]string{"out/model": "trained", "out/audit/": ""})
	o := Options{Output: dir + "/out/audit"}
	before := fingerprint(t, dir, "out/audit")
	output, outcome := run(t, shell(`echo first > note && ls out && rm -r out && mkdir out && echo new > out/model && ls out && cat note`), dir, o)
	same(t, "the outputs", output, "model\nmodel\nfirst\n")
	same(t, "the real files", fingerprint(t, dir, "out/audit"), before)
	same(t, "the changes", describeChanges(outcome.Changes, dir), "created note\nreplaced out/model\n")
}

func TestWhatTheUserMayNotChangeStaysForbidden(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root may change anything")
	}
	dir := folderOf(t, map[string]string{"locked/file": "", "readonly": ""})
	must(t, os.Chmod(dir+"/readonly", 0o444))
	must(t, os.Chmod(dir+"/locked", 0o555))
	defer func() { must(t, os.Chmod(dir+"/locked", 0o755)) }()
	output, _ := harmless(t, shell(`
		for deed in ': > readonly' ': > locked/new' 'rm locked/file' 'chmod 777 /' 'chmod 644 readonly; : > readonly'; do
			bash -c "$deed" 2> /dev/null && echo done || echo denied
		done`), dir, Options{})
	same(t, "the outputs", output, "denied\ndenied\ndenied\ndenied\ndone\n")
}
