package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/trainspec/trainspec/runtime/job"
)

// outagePause is how long the cache alone answers after the Hub could not be reached.
const outagePause = 30 * time.Second

var errOffline = errors.New("HF_HUB_OFFLINE is set")

// address identifies one revision of a Hub repository, and how to reach it.
type address struct {
	settings
	kind     kind
	id       string
	revision string
}

// remote decides between the cache and the Hub. Its first answer pins the revision to a commit,
// so that later files match the first and, once cached, cost no request.
type remote struct {
	address
	cache cache

	mu       sync.Mutex
	commit   string
	absent   map[string]bool
	outage   error
	outageAt time.Time
	answered bool // whether the Hub has answered about any file

	presumedAbsent []string
}

// remotes holds a *remote for each address, so that all jobs of a process train on one commit.
var remotes sync.Map

func sharedRemote(a address) *remote {
	r := &remote{address: a, cache: newCache(a.cacheDir, a.kind, a.id), absent: map[string]bool{}}
	if commitHash.MatchString(a.revision) {
		r.commit = a.revision
	}
	shared, _ := remotes.LoadOrStore(a, r)
	return shared.(*remote)
}

func (r *remote) file(ctx context.Context, name string, progress func(job.Event)) (string, error) {
	commit, wanted, err := r.locate(ctx, name)
	if err != nil {
		return "", err
	}
	if wanted != nil {
		report := func(done int64) {
			progress(job.Event{Phase: job.Downloading, Detail: r.id + "/" + name, Done: done, Total: wanted.size})
		}
		if err := r.download(ctx, r.cache, *wanted, report); err != nil {
			return "", fmt.Errorf("downloading %s of %s: %w", name, r.id, err)
		}
		if err := r.cache.link(commit, name, wanted.etag); err != nil {
			return "", err
		}
	}
	return r.cache.snapshot(commit, name), nil
}

// locate finds the commit to read name from, and describes the file if the cache lacks it.
func (r *remote) locate(ctx context.Context, name string) (commit string, wanted *fileInfo, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.hasCached(name) {
		return r.commit, nil, nil
	}
	if r.isKnownAbsent(name) {
		return "", nil, r.noSuchFile(name)
	}

	var info fileInfo
	outage, err := r.ask(ctx, func() (err error) {
		info, err = r.stat(ctx, cmp.Or(r.commit, r.revision), name)
		return err
	})
	switch {
	case err != nil:
		return "", nil, err
	case outage != nil && r.hasCached(name):
		return r.commit, nil, nil
	case outage != nil:
		return "", nil, r.notCached(name, outage)
	}
	r.answered = true
	if err := r.pin(info.commit); err != nil {
		return "", nil, err
	}
	if info.missing {
		r.recordAbsence(name, info)
		return "", nil, r.noSuchFile(name)
	}
	if r.hasCached(name) {
		return r.commit, nil, nil
	}
	return r.commit, &info, nil
}

// notCached takes a file for absent only if the cache stands in for all of a Hub that is not there, as Python does.
// A Hub that is busy, or that has just given other files, may well have it.
func (r *remote) notCached(name string, outage error) error {
	if r.isKnownAbsent(name) {
		return r.noSuchFile(name)
	}
	err := fmt.Errorf("the cached copy of %s has no %s, and %w", r.id, name, outage)
	listing, _ := r.cache.listed(r.commit)
	if listing != nil && !slices.Contains(listing, name) {
		return r.noSuchFile(name)
	}
	if listing != nil || r.answered || errors.As(outage, new(busyError)) {
		return err
	}
	if !slices.Contains(r.presumedAbsent, name) {
		r.presumedAbsent = append(r.presumedAbsent, name)
	}
	return missingError(err.Error())
}

func (r *remote) isKnownAbsent(name string) bool {
	return r.commit != "" && (r.absent[name] || exists(r.cache.absence(r.commit, name)))
}

func (r *remote) list(ctx context.Context) (Listing, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	commit, names, outage, err := r.findFiles(ctx)
	if err != nil {
		return Listing{}, err
	}
	if outage != nil {
		return r.cachedFiles(outage)
	}
	if err := r.pin(commit); err != nil {
		return Listing{}, err
	}
	return Listing{Names: names}, nil
}

// findFiles lists one commit, so that a branch that moves cannot mix two commits' pages.
func (r *remote) findFiles(ctx context.Context) (commit string, names []string, outage, err error) {
	if commit = r.commit; commit == "" {
		outage, err = r.ask(ctx, func() (err error) {
			commit, err = r.resolve(ctx)
			return err
		})
		if outage != nil || err != nil {
			return "", nil, outage, err
		}
	}
	if names, err = r.cache.listed(commit); names != nil || err != nil {
		return commit, names, nil, err
	}
	pager := r.newTreePager(commit)
	for pager.next != "" {
		if outage, err = r.ask(ctx, func() error { return pager.fetchPage(ctx) }); outage != nil || err != nil {
			return "", nil, outage, err
		}
	}
	slices.Sort(pager.names)
	return commit, pager.names, nil, r.cache.setFiles(commit, pager.names)
}

func (r *remote) cachedFiles(outage error) (Listing, error) {
	names, err := r.cache.listed(r.commit)
	if names != nil || err != nil {
		return Listing{Names: names}, err
	}
	names, err = walkFiles(r.cache.snapshot(r.commit, ""))
	return Listing{names, fmt.Errorf("the cache may hold only a part of it, and %w", outage)}, err
}

// ask makes a request. If the Hub is out of reach and the cache has a copy to stand in,
// it pins that copy and returns the outage in place of an error.
func (r *remote) ask(ctx context.Context, request func() error) (outage, err error) {
	switch {
	case r.offline:
		outage = errOffline
	case r.outage != nil && time.Since(r.outageAt) < outagePause:
		outage = r.outage
	default:
		if outage = retry(ctx, request); !isTransient(outage) {
			return nil, outage
		}
		r.outageAt = time.Now()
	}
	commit := r.cache.commit(cmp.Or(r.commit, r.revision))
	if commit == "" {
		return nil, fmt.Errorf("%s is not in the cache at %s, and %w", r.id, r.cacheDir, outage)
	}
	r.commit, r.outage = commit, outage
	return outage, nil
}

func (r *remote) pin(commit string) error {
	if r.commit != "" || commit == "" {
		return nil
	}
	r.commit = commit
	return r.cache.setCommit(r.revision, commit)
}

func (r *remote) hasCached(name string) bool {
	return r.commit != "" && exists(r.cache.snapshot(r.commit, name))
}

// recordAbsence trusts a 404 beyond this process only if it named its commit, as the Hub's does.
// A mirror's bare 404 may mean no more than that it has not copied the file yet.
func (r *remote) recordAbsence(name string, info fileInfo) {
	r.absent[name] = true
	if info.commit != "" {
		_ = writeFile(r.cache.absence(info.commit, name), "") // it only saves a later request
	}
}

func (r *remote) noSuchFile(name string) error {
	if r.commit == "" {
		return missingError(fmt.Sprintf("the Hub has no %s for %s at revision %s; check the id and the revision", name, r.id, r.revision))
	}
	return missingError(fmt.Sprintf("%s has no %s", r.id, name))
}

func (r *remote) notes() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.outage == nil || r.offline {
		return nil
	}
	note := fmt.Sprintf("used the cached copy of %s, as the Hub could not be reached", r.id)
	if len(r.presumedAbsent) > 0 {
		note += fmt.Sprintf("; it lacks %q, which the Hub may have", r.presumedAbsent)
	}
	return []string{note}
}
