package hub

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/trainspec/trainspec/runtime/internal/dataset/hub/hubtest"
	"github.com/trainspec/trainspec/runtime/job"
)

const (
	small = "config.json"
	large = "weights/model.safetensors"
)

var files = map[string]string{small: "hello\n", large: strings.Repeat("0123456789", hubtest.LargeFile)}

// openAnew opens the test repository as a new process would.
func openAnew(t *testing.T, revision string) *Repo {
	t.Helper()
	remotes.Clear()
	repo, err := OpenModel(t.Context(), hubtest.ID, revision, nil)
	if err != nil {
		t.Fatal(err)
	}
	return repo
}

func wantFile(t *testing.T, repo *Repo, name string) {
	t.Helper()
	path, err := repo.File(t.Context(), name)
	content, _ := os.ReadFile(path)
	if err != nil || string(content) != files[name] {
		t.Errorf("%s has %d bytes, want %d: %v", name, len(content), len(files[name]), err)
	}
}

// wantFailure also checks whether the error means that the file is absent.
func wantFailure(t *testing.T, repo *Repo, name, part string, absent bool) {
	t.Helper()
	_, err := repo.File(t.Context(), name)
	if err == nil || !strings.Contains(err.Error(), part) || errors.Is(err, fs.ErrNotExist) != absent || strings.Contains(err.Error(), "secret") {
		t.Errorf("%s: got %v, want %q, absent %v, and no secret", name, err, part, absent)
	}
}

func isStorageGet(r *http.Request) bool {
	return r.URL.Path == "/storage" && r.Method == http.MethodGet
}

func TestCacheLayoutIsHuggingFaces(t *testing.T) {
	server := hubtest.Start(t, files)
	wantFile(t, openAnew(t, ""), small)
	folder := filepath.Join(server.CacheDir, "models--owner--name")
	ref, _ := os.ReadFile(filepath.Join(folder, "refs", "main"))
	link, _ := os.Readlink(filepath.Join(folder, "snapshots", hubtest.Commit, small))
	// The blob's name is from `echo hello | git hash-object --stdin`.
	if string(ref) != hubtest.Commit || link != "../../blobs/ce013625030ba8dba906f756967f9e9ca394464a" {
		t.Errorf("the ref is %q and the link %q", ref, link)
	}
}

func TestCachedRepositoryCostsAtMostOneRequest(t *testing.T) {
	server := hubtest.Start(t, files)
	readAll := func(revision string) int {
		repo := openAnew(t, revision)
		wantFile(t, repo, small)
		wantFile(t, repo, large)
		wantFailure(t, repo, "absent.json", "owner/name has no absent.json", true)
		return len(server.Requests())
	}
	readAll("main")
	if got := []int{readAll("main"), readAll("refs/pr/1"), readAll(hubtest.Commit)}; !slices.Equal(got, []int{1, 1, 0}) {
		t.Errorf("made %v requests", got)
	}
}

func TestMovedBranchIsFollowed(t *testing.T) {
	server := hubtest.Start(t, files)
	old := newCache(server.CacheDir, models, hubtest.ID)
	stale := strings.Repeat("a", 40)
	if err := errors.Join(writeFile(old.snapshot(stale, small), "stale"), old.setCommit("main", stale)); err != nil {
		t.Fatal(err)
	}
	wantFile(t, openAnew(t, ""), small)
	if got := old.commit("main"); got != hubtest.Commit {
		t.Errorf("main is %s", got)
	}
}

func TestTokenGoesOnlyToTheEndpoint(t *testing.T) {
	server := hubtest.Start(t, files)
	if err := writeFile(filepath.Join(os.Getenv("HF_HOME"), "token"), "secret\n"); err != nil {
		t.Fatal(err)
	}
	wantFile(t, openAnew(t, ""), large)
	requests := server.Requests()
	for _, r := range requests {
		if sent := r.Header.Get("Authorization") == "Bearer secret"; sent == isStorageGet(r) {
			t.Errorf("%s %s: token sent is %v", r.Method, r.URL, sent)
		}
	}
	if !slices.ContainsFunc(requests, isStorageGet) {
		t.Error("the storage host was never asked")
	}
}

func TestCacheStandsInForTheHub(t *testing.T) {
	server := hubtest.Start(t, files)
	wantFile(t, openAnew(t, ""), small)
	server.Requests()

	t.Setenv("HF_HUB_OFFLINE", "1")
	wantFile(t, openAnew(t, ""), small)
	wantFailure(t, openAnew(t, ""), large, "and HF_HUB_OFFLINE is set", true)
	wantFailure(t, openAnew(t, "refs/pr/1"), small, "is not in the cache", false)
	if n := len(server.Requests()); n > 0 {
		t.Errorf("made %d requests offline", n)
	}

	t.Setenv("HF_HUB_OFFLINE", "")
	server.Intercept(func(http.ResponseWriter, *http.Request) bool { panic(http.ErrAbortHandler) })
	repo := openAnew(t, "")
	wantFile(t, repo, small)
	if len(repo.Notes()) != 1 {
		t.Errorf("the notes are %q", repo.Notes())
	}
	wantFailure(t, openAnew(t, "refs/pr/1"), small, "the Hub could not be reached", false)
}

func TestOneServerErrorIsRetried(t *testing.T) {
	var once sync.Once
	hubtest.Start(t, files).Intercept(func(w http.ResponseWriter, _ *http.Request) (answered bool) {
		once.Do(func() { w.WriteHeader(http.StatusServiceUnavailable); answered = true })
		return answered
	})
	wantFile(t, openAnew(t, ""), small)
}

func TestRefusals(t *testing.T) {
	hubtest.Start(t, files)
	t.Setenv("HF_TOKEN", "secret")
	wantFailure(t, openAnew(t, "v9"), small, `owner/name has no revision "v9"`, false)
	wantFailure(t, openAnew(t, ""), "../../x", "leads outside the repository", false)
	other, err := OpenModel(t.Context(), "owner/other", "", nil)
	if err != nil {
		t.Fatal(err)
	}
	wantFailure(t, other, small, "owner/other is not among the Hub's models, or needs an HF_TOKEN", false)

	for _, bad := range [][2]string{{"../up", ""}, {"a/b/c", ""}, {hubtest.ID, "../up"}, {t.TempDir(), "main"}, {t.TempDir() + "/gone", ""}} {
		if _, err := OpenModel(t.Context(), bad[0], bad[1], nil); err == nil || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%q: got %v", bad, err)
		}
	}
}

func TestServerCannotNameAPathOutsideTheCache(t *testing.T) {
	server := hubtest.Start(t, files)
	for _, answer := range [][2]string{{"../../up", "abc"}, {hubtest.Commit, "../../up"}} {
		server.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
			w.Header().Set("X-Repo-Commit", answer[0])
			w.Header().Set("ETag", answer[1])
			return true
		})
		wantFailure(t, openAnew(t, ""), small, "has no valid X-Repo-Commit and ETag", false)
	}
}

func TestInterruptedDownloadResumes(t *testing.T) {
	server := hubtest.Start(t, files)
	server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if !isStorageGet(r) || r.Header.Get("Range") != "" {
			return false
		}
		fmt.Fprint(w, files[large][:300])
		w.(http.Flusher).Flush()
		<-r.Context().Done()
		return true
	})
	wantResumed := func() {
		t.Helper()
		wantFile(t, openAnew(t, ""), large)
		if requests := server.Requests(); requests[len(requests)-1].Header.Get("Range") != "bytes=300-" {
			t.Error("the download did not resume")
		}
	}

	ctx, cancel := context.WithCancel(t.Context())
	var seen job.Event
	repo := openAnew(t, "")
	repo.progress = func(e job.Event) { seen = e; cancel() }
	if _, err := repo.File(ctx, large); !errors.Is(err, context.Canceled) || seen.Done != 300 || seen.Total != int64(len(files[large])) {
		t.Fatalf("got %v after %+v", err, seen)
	}
	wantResumed()

	t.Setenv("HF_HUB_CACHE", t.TempDir())
	t.Setenv("HF_HUB_DOWNLOAD_TIMEOUT", "1")
	wantResumed() // after a stall, within one call
}

func TestFailedDownloadsLeaveNoBlob(t *testing.T) {
	server := hubtest.Start(t, files)
	for part, answer := range map[string]func(http.ResponseWriter){
		"does not match the Hub's checksum": func(w http.ResponseWriter) { fmt.Fprint(w, strings.Repeat("x", len(files[large]))) },
		"could not be reached":              func(http.ResponseWriter) { panic(http.ErrAbortHandler) },
	} {
		server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			if isStorageGet(r) {
				answer(w)
			}
			return isStorageGet(r)
		})
		wantFailure(t, openAnew(t, ""), large, part, false)
	}
	server.Intercept(nil)
	wantFile(t, openAnew(t, ""), large)
}

func TestConcurrentProcessesDownloadOnce(t *testing.T) {
	server := hubtest.Start(t, files)
	var wg sync.WaitGroup
	for range 4 {
		repo := openAnew(t, "")
		wg.Go(func() { wantFile(t, repo, large) })
	}
	wg.Wait()
	if n := len(slices.DeleteFunc(server.Requests(), func(r *http.Request) bool { return !isStorageGet(r) })); n != 1 {
		t.Errorf("downloaded %d times", n)
	}
}

func TestDirectory(t *testing.T) {
	dir := t.TempDir()
	if err := writeFile(filepath.Join(dir, large), files[large]); err != nil {
		t.Fatal(err)
	}
	repo, err := OpenModel(t.Context(), dir, "", nil)
	if err != nil {
		t.Fatal(err)
	}
	wantFile(t, repo, large)
	wantFailure(t, repo, small, dir+" has no config.json", true)
}

func TestABusyHubIsWaitedFor(t *testing.T) {
	server := hubtest.Start(t, files)
	var mu sync.Mutex
	refusals := map[string]int{}
	server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		key := r.Method + r.URL.Path
		if refusals[key]++; refusals[key] > 4 {
			return false
		}
		if len(refusals) == 1 && refusals[key] == 1 {
			w.Header().Set("Retry-After", "1")
		}
		w.WriteHeader([]int{http.StatusTooManyRequests, http.StatusBadGateway, http.StatusRequestTimeout}[refusals[key]%3])
		return true
	})
	start := time.Now()
	wantFile(t, openAnew(t, ""), small)
	if waited := time.Since(start); waited < time.Second {
		t.Errorf("Retry-After was 1 s, and it waited %s", waited)
	}
}

func TestAFileThatCannotBeAskedForIsNotAbsent(t *testing.T) {
	server := hubtest.Start(t, files)
	repo := openAnew(t, "")
	wantFile(t, repo, small)
	server.Intercept(func(http.ResponseWriter, *http.Request) bool { panic(http.ErrAbortHandler) })
	wantFailure(t, repo, large, "could not be reached", false)

	for after, want := range map[string]struct {
		part     string
		requests int
	}{"": {"HTTP 429", 1 + maxBusyRetries}, "3600": {"HTTP 429, and it asks for a wait of 1h", 1}} {
		server.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
			w.Header().Set("Retry-After", after)
			w.WriteHeader(http.StatusTooManyRequests)
			return true
		})
		server.Requests()
		wantFailure(t, openAnew(t, ""), large, want.part, false)
		if n := len(server.Requests()); n != want.requests {
			t.Errorf("made %d requests, want %d", n, want.requests)
		}
	}
}

func TestEnvironmentIsReadAsPythonDoes(t *testing.T) {
	hubtest.Start(t, files)
	for name, value := range map[string]string{
		"HF_HUB_CACHE": "", "HUGGINGFACE_HUB_CACHE": "", "DISK": "/disk", "HF_HOME": "$DISK${DISK}/$NO_SUCH_NAME",
		"HF_TOKEN": "secret", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "true",
	} {
		t.Setenv(name, value)
	}
	if s, err := settingsFromEnv(); err != nil || s.cacheDir != "/disk/disk/$NO_SUCH_NAME/hub" || s.token != "" {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestMain(m *testing.M) {
	firstBackoff = time.Millisecond
	os.Exit(m.Run())
}
