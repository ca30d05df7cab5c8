package hub

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"time"
)

const (
	maxBusyRetries = 5
	// maxRetryAfter is the window of the Hub's rate limits.
	maxRetryAfter = 5 * time.Minute
	// reconnectPause is short, since a machine without a network should get to its cache at once.
	reconnectPause = 250 * time.Millisecond
)

// The waits of huggingface_hub, which double. Tests shorten them.
var firstBackoff, maxBackoff = time.Second, 8 * time.Second

// rateLimitReset matches only a limit with no requests left. The header also describes one that is not the cause.
var rateLimitReset = regexp.MustCompile(`;\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d+)`)

// busyError is a 408, a 429 or a 5xx.
type busyError struct {
	status int
	wait   time.Duration // that the Hub asked for, or 0
}

func newBusyError(response *http.Response) busyError {
	e := busyError{status: response.StatusCode}
	after := response.Header.Get("Retry-After")
	if match := rateLimitReset.FindStringSubmatch(response.Header.Get("RateLimit")); match != nil && e.status == http.StatusTooManyRequests {
		after = match[1]
	}
	if seconds, err := strconv.ParseUint(after, 10, 32); err == nil {
		e.wait = time.Duration(seconds) * time.Second
	} else if date, err := http.ParseTime(after); err == nil {
		e.wait = time.Until(date)
	}
	return e
}

func (e busyError) Error() string {
	if e.wait > 0 {
		return fmt.Sprintf("HTTP %d, and it asks for a wait of %s", e.status, e.wait.Round(time.Second))
	}
	return fmt.Sprintf("HTTP %d", e.status)
}

// delay adds a second to the wait that the Hub asked for, which it may have rounded down.
func (e busyError) delay(failures int) time.Duration {
	if e.wait > 0 {
		return e.wait + time.Second
	}
	return min(firstBackoff<<max(0, failures-1), maxBackoff)
}

// pause waits before another try, after that many failures in a row. It returns err if none is worth making.
// A broken connection is tried again up to reconnects times.
func pause(ctx context.Context, err error, failures, reconnects int) error {
	wait := time.Duration(failures) * reconnectPause
	if busy, ok := errors.AsType[busyError](err); ok {
		if failures > maxBusyRetries || busy.wait > maxRetryAfter {
			return err
		}
		wait = busy.delay(failures)
	} else if !isTransient(err) || failures > reconnects {
		return err
	}
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(wait):
		return nil
	}
}

// retry makes a request until it succeeds, or pause gives up. One that timed out is not made again.
func retry(ctx context.Context, request func() error) error {
	for failures := 1; ; failures++ {
		err := request()
		if err == nil || errors.Is(err, errTimeout) {
			return err
		}
		if err := pause(ctx, err, failures, 1); err != nil {
			return err
		}
	}
}
