// Package hubtest serves a small Hub on the loopback interface, for tests.
package hubtest

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// The one repository, which is both a model and a dataset, and its commit.
const (
	ID     = "owner/name"
	Commit = "0123456789abcdef0123456789abcdef01234567"
)

// LargeFile is the size from which, as on the Hub, a file is a redirect to another host.
const LargeFile = 1000

// PageSize is how many entries one answer lists. The Hub's is 1,000.
const PageSize = 3

// Hub is a running server.
type Hub struct {
	*httptest.Server
	// CacheDir is the Hub cache that the test's environment now names.
	CacheDir string

	files   map[string]string
	storage *httptest.Server

	mu        sync.Mutex
	requests  []*http.Request
	intercept func(http.ResponseWriter, *http.Request) bool
}

// Start serves files, and points the test's environment at the server and an empty cache.
func Start(t *testing.T, files map[string]string) *Hub {
	h := &Hub{files: files, CacheDir: t.TempDir()}
	routes := http.NewServeMux()
	routes.HandleFunc("/"+ID+"/resolve/{revision}/{file...}", h.resolve)
	routes.HandleFunc("/datasets/"+ID+"/resolve/{revision}/{file...}", h.resolve)
	routes.HandleFunc("/api/datasets/"+ID+"/revision/{revision}", h.describe)
	routes.HandleFunc("/api/datasets/"+ID+"/tree/{revision}", h.tree)
	routes.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { refuse(w, http.StatusUnauthorized, "RepoNotFound") })
	h.Server = h.serve(t, routes.ServeHTTP)
	h.storage = h.serve(t, func(w http.ResponseWriter, r *http.Request) { h.sendFile(w, r, r.URL.Query().Get("file")) })
	for name, value := range map[string]string{
		"HF_ENDPOINT": h.URL, "HF_HUB_CACHE": h.CacheDir, "HF_HOME": t.TempDir(),
		"HF_HUB_DISABLE_IMPLICIT_TOKEN": "",
		"HF_TOKEN":                      "", "HUGGING_FACE_HUB_TOKEN": "", "HF_TOKEN_PATH": "", "HF_HUB_OFFLINE": "", "TRANSFORMERS_OFFLINE": "",
	} {
		t.Setenv(name, value)
	}
	return h
}

// Intercept shows each later request to handle, which returns true if it has answered.
func (h *Hub) Intercept(handle func(http.ResponseWriter, *http.Request) bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.intercept = handle
}

// Requests returns those made since the last call.
func (h *Hub) Requests() []*http.Request {
	h.mu.Lock()
	defer h.mu.Unlock()
	requests := h.requests
	h.requests = nil
	return requests
}

func (h *Hub) serve(t *testing.T, handle http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.mu.Lock()
		h.requests = append(h.requests, r.Clone(r.Context()))
		intercept := h.intercept
		h.mu.Unlock()
		if intercept == nil || !intercept(w, r) {
			handle(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server
}

func (h *Hub) resolve(w http.ResponseWriter, r *http.Request) {
	if !hasRevision(w, r) {
		return
	}
	name := r.PathValue("file")
	content, ok := h.files[name]
	w.Header().Set("X-Repo-Commit", Commit)
	switch {
	case !ok:
		refuse(w, http.StatusNotFound, "EntryNotFound")
	case len(content) >= LargeFile:
		w.Header().Set("X-Linked-Etag", fmt.Sprintf(`"%x"`, sha256.Sum256([]byte(content))))
		w.Header().Set("X-Linked-Size", strconv.Itoa(len(content)))
		http.Redirect(w, r, h.storage.URL+"/storage?signature=secret&file="+name, http.StatusFound)
	default:
		w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(content), content))))
		h.sendFile(w, r, name)
	}
}

func (h *Hub) sendFile(w http.ResponseWriter, r *http.Request, name string) {
	http.ServeContent(w, r, name, time.Time{}, strings.NewReader(h.files[name]))
}

// describe cuts its list of files short, as the Hub may for a large repository.
func (h *Hub) describe(w http.ResponseWriter, r *http.Request) {
	if !hasRevision(w, r) {
		return
	}
	var siblings []map[string]string
	for _, name := range slices.Sorted(maps.Keys(h.files))[:min(len(h.files), PageSize)] {
		siblings = append(siblings, map[string]string{"rfilename": name})
	}
	_ = json.NewEncoder(w).Encode(map[string]any{"sha": Commit, "siblings": siblings}) // the client notices a failure
}

func (h *Hub) tree(w http.ResponseWriter, r *http.Request) {
	if !hasRevision(w, r) {
		return
	}
	query, types := r.URL.Query(), map[string]string{}
	for name := range h.files {
		for kind := "file"; name != "."; name, kind = path.Dir(name), "directory" {
			if query.Get("recursive") == "true" || path.Dir(name) == "." {
				types[name] = kind
			}
		}
	}
	page := []map[string]any{}
	for _, name := range slices.Sorted(maps.Keys(types)) {
		if len(page) == PageSize {
			query.Set("cursor", name)
			w.Header().Set("Link", fmt.Sprintf(`<%s%s?%s>; rel="next"`, h.URL, r.URL.EscapedPath(), query.Encode()))
			break
		}
		if name >= query.Get("cursor") {
			page = append(page, map[string]any{"type": types[name], "path": name, "size": len(h.files[name]), "oid": Commit})
		}
	}
	_ = json.NewEncoder(w).Encode(page) // the client notices a failure
}

func hasRevision(w http.ResponseWriter, r *http.Request) bool {
	revision := r.PathValue("revision")
	known := revision == "main" || revision == "refs/pr/1" || revision == Commit
	if !known {
		refuse(w, http.StatusNotFound, "RevisionNotFound")
	}
	return known
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.Header().Set("X-Error-Code", code)
	w.WriteHeader(status)
}
