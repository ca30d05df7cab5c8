package hub

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/dataset/hub/hubtest"
)

// startShards serves more pages than there are retries, and gives the files' names.
func startShards(t *testing.T) (*hubtest.Hub, []string) {
	shards := map[string]string{}
	for i := range (maxBusyRetries + 2) * hubtest.PageSize {
		shards[fmt.Sprintf("data/train-%05d.jsonl", i)] = ""
	}
	return hubtest.Start(t, shards), slices.Sorted(maps.Keys(shards))
}

func listAnew(t *testing.T, revision string) (Listing, error) {
	t.Helper()
	remotes.Clear()
	repo, err := OpenDataset(t.Context(), hubtest.ID, revision, nil)
	if err != nil {
		t.Fatal(err)
	}
	return repo.List(t.Context())
}

func wantListing(t *testing.T, revision string, want []string) {
	t.Helper()
	if got, err := listAnew(t, revision); err != nil || got.Doubt != nil || !slices.Equal(got.Names, want) {
		t.Errorf("got %v and %v, want %v", got, err, want)
	}
}

func TestEveryPageIsListedAndThenCached(t *testing.T) {
	server, names := startShards(t)
	wantListing(t, "refs/pr/1", names)
	for _, r := range server.Requests()[1:] {
		if !strings.HasSuffix(r.URL.Path, "/tree/"+hubtest.Commit) {
			t.Errorf("%s is not a page of the one commit", r.URL)
		}
	}
	for revision, requests := range map[string]int{"main": 1, hubtest.Commit: 0} {
		wantListing(t, revision, names)
		if got := len(server.Requests()); got != requests {
			t.Errorf("%s took %d requests, want %d", revision, got, requests)
		}
	}
}

func TestEachPageHasItsOwnRetries(t *testing.T) {
	server, names := startShards(t)
	var refused sync.Map
	server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		_, again := refused.LoadOrStore(r.URL.String(), true)
		if !again {
			w.WriteHeader(http.StatusRequestTimeout)
		}
		return !again
	})
	wantListing(t, "", names)
}

func TestAPartOfAListingIsNeitherUsedNorKept(t *testing.T) {
	server, names := startShards(t)
	for part, answer := range map[string]http.HandlerFunc{
		"HTTP 503":               func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) },
		"is not a list of files": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") },
		"go round in a circle": func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Link", fmt.Sprintf(`<%s>; rel="next"`, r.URL))
			fmt.Fprint(w, "[]")
		},
	} {
		server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			later := r.URL.Query().Has("cursor")
			if later {
				answer(w, r)
			}
			return later
		})
		if _, err := listAnew(t, ""); err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want %q", err, part)
		}
	}
	server.Intercept(nil)
	wantListing(t, "", names)
}

func TestAPageOnAnotherHostGetsNoToken(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("the token left the endpoint")
		}
		fmt.Fprint(w, `[{"type": "file", "path": "last.jsonl"}]`)
	}))
	defer other.Close()
	server, _ := startShards(t)
	t.Setenv("HF_TOKEN", "secret")
	server.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("Link", fmt.Sprintf(`<%s/first>; rel="prev", <%s/last>; rel="next"`, server.URL, other.URL))
		fmt.Fprint(w, "[]")
		return true
	})
	wantListing(t, hubtest.Commit, []string{"last.jsonl"})
}

// Earlier releases kept the unpaged list under .listings.
func TestAListingThatMayBeCutShortIsNotReadFromTheCache(t *testing.T) {
	server, names := startShards(t)
	if err := writeFile(filepath.Join(server.CacheDir, "datasets--owner--name", ".listings", hubtest.Commit), names[0]); err != nil {
		t.Fatal(err)
	}
	wantListing(t, "", names)
}
