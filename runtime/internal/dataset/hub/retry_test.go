package hub

import (
	"net/http"
	"testing"
	"time"
)

// The waits are those that huggingface_hub 2.8's http_backoff makes before its first retry. 0 stands for its usual backoff.
func TestWaitsAreHuggingFaces(t *testing.T) {
	for _, c := range []struct {
		status                int
		rateLimit, retryAfter string
		seconds               time.Duration
	}{
		{408, "", "", 0},
		{408, "", "7", 8},
		{429, `"api";r=0;t=55`, "", 56},
		{429, `"api"; r = 0; t = 55`, "7", 56},
		{429, `"api";r=40;t=55`, "", 0},
		{429, `"api";r=40;t=55`, "7", 8},
		{503, `"api";r=0;t=55`, "", 0},
	} {
		busy := newBusyError(&http.Response{StatusCode: c.status, Header: http.Header{"Ratelimit": {c.rateLimit}, "Retry-After": {c.retryAfter}}})
		want := max(c.seconds*time.Second, firstBackoff)
		if got := busy.delay(1); got != want {
			t.Errorf("%+v: waits %s, want %s", c, got, want)
		}
	}
}
