package aws

import (
	"cmp"
	"context"
	"crypto/md5"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/shakedown/shakedown/internal/kube"
)

// queue is the cluster's one interruption queue.
type queue struct {
	arrivals kube.Signal

	mu       sync.Mutex
	messages []*message
}

type message struct {
	ID       string `json:"MessageId"`
	Receipt  string `json:"ReceiptHandle,omitempty"`
	Body     string
	Checksum string `json:"MD5OfBody"`

	hiddenUntil time.Time
}

type sqsRequest struct {
	QueueName, QueueURL, MessageBody, ReceiptHandle         string
	MaxNumberOfMessages, WaitTimeSeconds, VisibilityTimeout int
}

func (q *queue) serve(w http.ResponseWriter, r *http.Request, operation string) {
	var request sqsRequest
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		writeJSONError(w, http.StatusBadRequest, "SerializationException", err.Error())
		return
	}
	if cmp.Or(request.QueueName, path.Base(request.QueueURL)) != QueueName {
		w.Header().Set("X-Amzn-Query-Error", "AWS.SimpleQueueService.NonExistentQueue;Sender")
		writeJSONError(w, http.StatusBadRequest, "QueueDoesNotExist", "The specified queue does not exist.")
		return
	}
	if err := request.checkModel(); err != nil {
		writeJSONError(w, http.StatusBadRequest, "InvalidParameterValue", err.Error())
		return
	}
	switch operation {
	case "GetQueueUrl":
		writeJSON(w, map[string]string{"QueueUrl": "http://" + r.Host + "/" + Account + "/" + QueueName})
	case "SendMessage":
		sent := q.send(request.MessageBody)
		writeJSON(w, map[string]string{"MessageId": sent.ID, "MD5OfMessageBody": sent.Checksum})
	case "ReceiveMessage":
		writeJSON(w, struct{ Messages []message }{q.receive(r.Context(), request)})
	case "DeleteMessage":
		q.mu.Lock()
		q.messages = slices.DeleteFunc(q.messages, func(m *message) bool {
			return m.Receipt != "" && m.Receipt == request.ReceiptHandle
		})
		q.mu.Unlock()
		writeJSON(w, struct{}{})
	default:
		writeJSONError(w, http.StatusBadRequest, "UnsupportedOperation", "The AWS stand-in does not serve "+operation+".")
	}
}

func (q *queue) send(body string) message {
	sent := message{ID: uuid.NewString(), Body: body, Checksum: fmt.Sprintf("%x", md5.Sum([]byte(body)))}
	q.mu.Lock()
	q.messages = append(q.messages, new(sent))
	q.mu.Unlock()
	q.arrivals.Broadcast()
	return sent
}

// receive polls long, and hides what it returns until that is deleted or its time is up.
func (q *queue) receive(ctx context.Context, request sqsRequest) []message {
	const defaultVisibility = 30
	ctx, cancel := context.WithTimeout(ctx, time.Duration(request.WaitTimeSeconds)*time.Second)
	defer cancel()
	hidden := time.Duration(cmp.Or(request.VisibilityTimeout, defaultVisibility)) * time.Second
	var batch []message
	_ = q.arrivals.Until(ctx, func() bool {
		q.mu.Lock()
		defer q.mu.Unlock()
		for _, m := range q.messages {
			if len(batch) < max(request.MaxNumberOfMessages, 1) && time.Now().After(m.hiddenUntil) {
				m.Receipt, m.hiddenUntil = uuid.NewString(), time.Now().Add(hidden)
				batch = append(batch, *m)
			}
		}
		return len(batch) > 0
	})
	if len(batch) > 0 {
		time.AfterFunc(hidden, q.arrivals.Broadcast)
	}
	return batch
}

type eventDetail struct {
	InstanceID string `json:"instance-id"`
	State      string `json:"state,omitempty"`
	Action     string `json:"instance-action,omitempty"`
}

// announce delivers what Karpenter's EventBridge rules would.
func (q *queue) announce(detailType string, instance *Instance, detail eventDetail) {
	detail.InstanceID = instance.ID
	body, _ := json.Marshal(struct {
		Version    string      `json:"version"`
		ID         string      `json:"id"`
		Source     string      `json:"source"`
		DetailType string      `json:"detail-type"`
		Account    string      `json:"account"`
		Region     string      `json:"region"`
		Time       time.Time   `json:"time"`
		Resources  []string    `json:"resources"`
		Detail     eventDetail `json:"detail"`
	}{
		"0", uuid.NewString(), "aws.ec2", detailType, Account, Region, now().Truncate(time.Second),
		[]string{instance.arn()}, detail,
	})
	q.send(string(body))
}
