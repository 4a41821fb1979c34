package watch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
)

const (
	// postFor bounds the posts of one look.
	postFor = 10 * time.Second
	// mostQueued is weeks of faults, and about 20 MiB.
	mostQueued = 10_000
	// Alertmanager forgets its alerts when it restarts, and ends those of which it hears no more. So they are sent again,
	// and with an end so far off that the watcher's death does not pass for a recovery.
	resendEvery, validFor = time.Minute, 24 * time.Hour
)

// Webhook receives what Alertmanager would post to it. If its URL is that of Alertmanager's own alerts API, it gets
// what Prometheus would send. Any part of a URL can be the secret, so no error quotes it.
type Webhook struct {
	URL, URLFile string

	resentAt time.Time
}

// Check finds out now, not at the first stall, whether there is a URL.
func (h *Webhook) Check() error {
	_, err := h.address()
	return err
}

func (h *Webhook) address() (*url.URL, error) {
	written := h.URL
	if h.URLFile != "" {
		content, err := os.ReadFile(h.URLFile)
		if failure, ok := errors.AsType[*os.PathError](err); ok {
			return nil, fmt.Errorf("--webhook-file: %w", failure.Err) // The URL may have been given as the path.
		}
		written = string(content)
	}
	address, err := url.Parse(strings.TrimSpace(written))
	if err != nil || (address.Scheme != "http" && address.Scheme != "https") || address.Hostname() == "" {
		return nil, errors.New("the webhook's URL must be one line that begins with http:// or https:// and a host")
	}
	return address, nil
}

func isAlertsAPI(address *url.URL) bool { return strings.HasSuffix(address.Path, "/api/v2/alerts") }

// notification is version 4 of Alertmanager's payload. Each fault is a group of its own.
type notification struct {
	Version           string            `json:"version"`
	GroupKey          string            `json:"groupKey"`
	TruncatedAlerts   int               `json:"truncatedAlerts"`
	Status            string            `json:"status"`
	Receiver          string            `json:"receiver"`
	GroupLabels       map[string]string `json:"groupLabels"`
	CommonLabels      map[string]string `json:"commonLabels"`
	CommonAnnotations map[string]string `json:"commonAnnotations"`
	ExternalURL       string            `json:"externalURL"`
	Alerts            []notified        `json:"alerts"`
}

type notified struct {
	Status string `json:"status"`
	alert
	GeneratorURL string `json:"generatorURL"`
	Fingerprint  string `json:"fingerprint"`
}

func notificationOf(a alert) notification {
	status := lo.Ternary(a.EndsAt.IsZero(), "firing", "resolved")
	return notification{
		Version: "4", GroupKey: "shakedown:" + a.fingerprint(), Status: status, Receiver: "shakedown",
		GroupLabels: a.Labels, CommonLabels: a.Labels, CommonAnnotations: a.Annotations,
		Alerts: []notified{{Status: status, alert: a, Fingerprint: a.fingerprint()}},
	}
}

// A refusal is an answer that may be about one post alone.
type refusal int

func (r refusal) Error() string {
	return fmt.Sprintf("the receiver answers %d %s", int(r), http.StatusText(int(r)))
}

// A redirect would turn the post into a GET, which then succeeds.
var poster = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

func send[Payload any](ctx context.Context, address *url.URL, payload Payload) error {
	body, err := json.Marshal(payload)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address.String(), bytes.NewReader(body))
	if err != nil {
		return withoutURL(err, address)
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := poster.Do(request)
	if err != nil {
		return withoutURL(err, address)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return refusal(response.StatusCode)
	}
	return nil
}

func withoutURL(err error, address *url.URL) error {
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		err = failure.Err
	} else if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	// A server that speaks no HTTP may echo the request, which the error then quotes.
	said, _, _ := strings.Cut(err.Error(), `"`)
	return errors.New(strings.TrimSpace(strings.ReplaceAll(said, address.Hostname(), "its host")))
}

func sendToAPI(ctx context.Context, address *url.URL, now time.Time, alerts ...alert) error {
	return send(ctx, address, lo.Map(alerts, func(a alert, _ int) alert {
		return lo.Ternary(a.EndsAt.IsZero(), a.endedAt(now.Add(validFor)), a)
	}))
}

func (w *Watcher) post(a alert) {
	if w.Webhook == nil {
		return
	}
	if w.Outbox = append(w.Outbox, a); len(w.Outbox) > mostQueued {
		w.Log("too many posts wait for the webhook; dropped the oldest: " + w.Outbox[0].Annotations["summary"])
		w.Outbox = slices.Delete(w.Outbox, 0, 1)
	}
}

// tell stores the outbox before it posts, so a crash can repeat a post but not lose one.
func (w *Watcher) tell(ctx context.Context) {
	w.remember()
	if w.Webhook == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, postFor)
	defer cancel()
	address, err := w.Webhook.address()
	if err == nil {
		err = w.deliver(ctx, address)
	}
	w.failed(toWebhook, err)
	w.meter.queued.Set(float64(len(w.Outbox)))
	w.remember()
}

func (w *Watcher) deliver(ctx context.Context, address *url.URL) (failure error) {
	now, down, refused := w.Cluster.Now(), false, map[string]bool{}
	w.Outbox = slices.DeleteFunc(w.Outbox, func(a alert) bool {
		// A fault's end never overtakes its beginning, but a post that is refused does not hold up those of others.
		if down || refused[a.fingerprint()] {
			return false
		}
		var err error
		if isAlertsAPI(address) {
			err = sendToAPI(ctx, address, now, a)
		} else {
			err = send(ctx, address, notificationOf(a))
		}
		if err != nil {
			status, _ := errors.AsType[refusal](err)
			failure, refused[a.fingerprint()] = err, true
			down = !slices.Contains([]refusal{
				http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity,
			}, status)
		}
		return err == nil
	})
	if failure != nil || !isAlertsAPI(address) || now.Sub(w.Webhook.resentAt) < resendEvery {
		return failure
	}
	open := lo.FilterMap(w.Faults, func(f *fault, _ int) (alert, bool) { return lo.FromPtr(f.Alert), f.Alert != nil })
	if w.Blind != nil && w.Blind.Posted {
		open = append(open, w.Blind.alert())
	}
	if w.Webhook.resentAt = now; len(open) == 0 {
		return nil
	}
	return sendToAPI(ctx, address, now, open...)
}
