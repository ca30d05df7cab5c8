package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

const maxRedirects = 10

// safeETag admits only what can name a blob.
var safeETag = regexp.MustCompile(`^\w[\w.-]{0,127}$`)

var httpClient = &http.Client{CheckRedirect: checkRedirect}

func checkRedirect(next *http.Request, via []*http.Request) error {
	if len(via) > maxRedirects {
		return errors.New("too many redirects")
	}
	// The Hub describes a large file in its redirect; the storage behind it knows nothing of commits.
	if next.Method == http.MethodHead && next.Response.Header.Get("X-Linked-Etag") != "" {
		return http.ErrUseLastResponse
	}
	// net/http would pass the token on to a subdomain or another port.
	if !sameOrigin(next.URL, via[0].URL) {
		next.Header.Del("Authorization")
	}
	return nil
}

func sameOrigin(a, b *url.URL) bool { return a.Scheme == b.Scheme && a.Host == b.Host }

// transientError is a failure that says nothing about the repository, and may pass.
type transientError struct{ cause error }

func (e transientError) Error() string { return "the Hub could not be reached: " + e.cause.Error() }

func (e transientError) Unwrap() error { return e.cause }

func isTransient(err error) bool { return errors.As(err, new(transientError)) }

// networkError classes a failed transfer. It drops the URL, which may be signed.
func networkError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	return transientError{err}
}

var errTimeout = transientError{errors.New("it did not answer in time")}

// send requests a URL, from a byte offset on.
func (a address) send(ctx context.Context, method, target string, offset int64) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, target, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", "trainspec")
	request.Header.Set("Accept-Encoding", "identity") // sizes and offsets are the file's own
	// A link to a next page may lead to another host.
	if endpoint, err := url.Parse(a.endpoint); err == nil && a.token != "" && sameOrigin(request.URL, endpoint) {
		request.Header.Set("Authorization", "Bearer "+a.token)
	}
	if offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return nil, networkError(ctx, err)
	}
	return response, nil
}

// refusal explains an answer that holds no file.
func (a address) refusal(response *http.Response) error {
	code, status := response.Header.Get("X-Error-Code"), response.StatusCode
	switch {
	case status >= http.StatusInternalServerError, status == http.StatusTooManyRequests, status == http.StatusRequestTimeout:
		return transientError{newBusyError(response)}
	case code == "RevisionNotFound":
		return fmt.Errorf("%s has no revision %q", a.id, a.revision)
	case code == "GatedRepo":
		return fmt.Errorf("%s is gated: accept its terms on the Hub, and set HF_TOKEN", a.id)
	case status == http.StatusUnauthorized, status == http.StatusForbidden, status == http.StatusNotFound:
		return fmt.Errorf("%s is not among the Hub's %s, or needs an HF_TOKEN that can read it (HTTP %d)", a.id, a.kind, status)
	}
	return fmt.Errorf("the Hub answered HTTP %d for %s", status, a.id)
}

// fileInfo is what the Hub says of a file.
type fileInfo struct {
	missing bool
	commit  string // may be empty if missing
	path    string // on the endpoint
	etag    string
	size    int64 // 0 is unknown
}

func (a address) stat(ctx context.Context, revision, name string) (fileInfo, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, a.metadataTimeout, errTimeout)
	defer cancel()
	info := fileInfo{path: a.filePath(revision, name)}
	response, err := a.send(ctx, http.MethodHead, a.endpoint+info.path, 0)
	if err != nil {
		return info, err
	}
	defer response.Body.Close()

	header := response.Header
	if commit := header.Get("X-Repo-Commit"); commitHash.MatchString(commit) {
		info.commit = commit
	}
	if code := header.Get("X-Error-Code"); response.StatusCode == http.StatusNotFound && (code == "" || code == "EntryNotFound") {
		info.missing = true
		return info, nil
	}
	if response.StatusCode >= http.StatusBadRequest {
		return info, a.refusal(response)
	}
	info.etag = strings.Trim(strings.TrimPrefix(cmp.Or(header.Get("X-Linked-Etag"), header.Get("ETag")), "W/"), `"`)
	if info.commit == "" || !safeETag.MatchString(info.etag) {
		return info, fmt.Errorf("the answer for %s of %s has no valid X-Repo-Commit and ETag; check HF_ENDPOINT", name, a.id)
	}
	if size, err := strconv.ParseInt(header.Get("X-Linked-Size"), 10, 64); err == nil {
		info.size = max(size, 0)
	} else if response.StatusCode == http.StatusOK {
		info.size = max(response.ContentLength, 0)
	}
	return info, nil
}

func (a address) filePath(revision, name string) string {
	path := "/" + a.id + "/resolve/" + url.PathEscape(revision) + "/" + (&url.URL{Path: name}).EscapedPath()
	if a.kind == datasets {
		return "/datasets" + path
	}
	return path
}
