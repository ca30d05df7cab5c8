package hub

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"os"
	"regexp"
	"time"

	"github.com/gofrs/flock"
)

const (
	maxReconnects  = 2
	reportInterval = 100 * time.Millisecond
)

var (
	errCorrupt = errors.New("its content does not match the Hub's checksum")
	hexDigest  = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
)

// download brings a file into the cache's blobs. What an interrupted call leaves, the next continues.
func (a address) download(ctx context.Context, c cache, info fileInfo, report func(done int64)) error {
	blob := c.blob(info.etag)
	if err := errors.Join(makeParent(blob), makeParent(c.lock(info.etag))); err != nil {
		return err
	}
	lock := flock.New(c.lock(info.etag), flock.SetPermissions(0o664))
	if _, err := lock.TryLockContext(ctx, reportInterval); err != nil {
		return err
	}
	defer lock.Close()
	if exists(blob) {
		return nil
	}

	file, err := os.OpenFile(blob+".incomplete", os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer file.Close()
	t := transfer{address: a, info: info, file: file, report: report}
	if t.done, err = file.Seek(0, io.SeekEnd); err != nil {
		return err
	}
	resumed := t.done > 0
	err = t.complete(ctx)
	if resumed && errors.Is(err, errCorrupt) {
		err = t.complete(ctx) // the part that was left may have been at fault
	}
	if err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	return os.Rename(file.Name(), blob)
}

// transfer appends a remote file to a local one.
type transfer struct {
	address
	info       fileInfo
	file       *os.File
	done       int64
	report     func(done int64)
	reportedAt time.Time
	stall      *time.Timer
}

// complete retries for as long as attempts get further. It empties a file that turns out corrupt.
func (t *transfer) complete(ctx context.Context) error {
	furthest, fruitless := t.done, 0
	for err := t.attempt(ctx); err != nil; err = t.attempt(ctx) {
		if fruitless++; t.done > furthest {
			furthest, fruitless = t.done, 0
		}
		if err := pause(ctx, err, fruitless, maxReconnects); err != nil {
			return err
		}
	}
	t.report(t.done)
	if intact, err := t.verify(); err != nil || intact {
		return err
	}
	return errors.Join(errCorrupt, t.restart())
}

func (t *transfer) attempt(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	t.stall = time.AfterFunc(t.stallTimeout, func() { cancel(errTimeout) })
	defer t.stall.Stop()

	response, err := t.send(ctx, http.MethodGet, t.endpoint+t.info.path, t.done)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusRequestedRangeNotSatisfiable:
		return nil // nothing is left to fetch
	case http.StatusOK:
		if err := t.restart(); err != nil { // the server sends the whole file, whatever the range
			return err
		}
	case http.StatusPartialContent:
	default:
		return t.refusal(response)
	}
	_, err = io.Copy(t, response.Body)
	if _, local := errors.AsType[*os.PathError](err); err == nil || local {
		return err
	}
	return networkError(ctx, err)
}

func (t *transfer) Write(chunk []byte) (int, error) {
	t.stall.Reset(t.stallTimeout)
	n, err := t.file.Write(chunk)
	t.done += int64(n)
	if time.Since(t.reportedAt) >= reportInterval {
		t.reportedAt = time.Now()
		t.report(t.done)
	}
	return n, err
}

func (t *transfer) restart() error {
	t.done = 0
	return t.file.Truncate(0)
}

// verify holds the file against its size and ETag. The Hub's ETag is the SHA-256 of a large
// file and the Git object id of a small one; artifact proxies give the plain SHA-1.
func (t *transfer) verify() (bool, error) {
	if t.info.size > 0 && t.done != t.info.size {
		return false, nil
	}
	if !hexDigest.MatchString(t.info.etag) {
		return true, nil
	}
	digests := []hash.Hash{sha256.New()}
	if len(t.info.etag) == hex.EncodedLen(sha1.Size) {
		gitObject := sha1.New()
		fmt.Fprintf(gitObject, "blob %d\x00", t.done)
		digests = []hash.Hash{gitObject, sha1.New()}
	}
	for _, digest := range digests {
		if _, err := io.Copy(digest, io.NewSectionReader(t.file, 0, t.done)); err != nil {
			return false, err
		}
		if hex.EncodeToString(digest.Sum(nil)) == t.info.etag {
			return true, nil
		}
	}
	return false, nil
}
