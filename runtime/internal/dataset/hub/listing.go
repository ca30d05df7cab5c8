package hub

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
)

const maxAnswerBytes = 64 << 20

var nextLink = regexp.MustCompile(`<([^>]*)>[^<]*;\s*rel="?next\b`)

// resolve finds the commit of the address's revision. The answer names files too, but not all of a large repository's.
func (a address) resolve(ctx context.Context) (commit string, err error) {
	var info struct{ SHA string }
	if _, err := a.getJSON(ctx, a.apiURL("revision", a.revision), &info); err != nil {
		return "", err
	}
	if !commitHash.MatchString(info.SHA) {
		return "", fmt.Errorf("the answer for %s names no commit; check HF_ENDPOINT", a.id)
	}
	return info.SHA, nil
}

// treePager gathers a commit's files, which the Hub gives a page at a time.
type treePager struct {
	address
	next  string // empty after the last page
	seen  map[string]bool
	names []string
}

func (a address) newTreePager(commit string) *treePager {
	return &treePager{address: a, next: a.apiURL("tree", commit) + "?recursive=true&expand=false", seen: map[string]bool{}}
}

// fetchPage changes nothing if it fails, so it can be tried again.
func (p *treePager) fetchPage(ctx context.Context) error {
	if p.seen[p.next] {
		return fmt.Errorf("the pages that list the files of %s go round in a circle; check HF_ENDPOINT", p.id)
	}
	var entries []struct{ Type, Path string }
	next, err := p.getJSON(ctx, p.next, &entries)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Type == "file" {
			p.names = append(p.names, entry.Path)
		}
	}
	p.seen[p.next] = true
	p.next = next
	return nil
}

func (a address) apiURL(view, revision string) string {
	return fmt.Sprintf("%s/api/%s/%s/%s/%s", a.endpoint, a.kind, a.id, view, url.PathEscape(revision))
}

// getJSON also returns the URL of the next page, if there is one.
func (a address) getJSON(ctx context.Context, target string, into any) (next string, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, a.metadataTimeout, errTimeout)
	defer cancel()
	response, err := a.send(ctx, http.MethodGet, target, 0)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", a.refusal(response)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	if err != nil {
		return "", networkError(ctx, err)
	}
	if json.Unmarshal(body, into) != nil {
		return "", fmt.Errorf("the answer for %s is not a list of files; check HF_ENDPOINT", a.id)
	}
	for _, links := range response.Header.Values("Link") {
		if match := nextLink.FindStringSubmatch(links); match != nil {
			link, err := response.Request.URL.Parse(match[1])
			if err != nil {
				return "", fmt.Errorf("the link to more files of %s is not a URL; check HF_ENDPOINT", a.id)
			}
			return link.String(), nil
		}
	}
	return "", nil
}
