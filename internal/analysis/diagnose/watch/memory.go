package watch

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/samber/lo"
)

const memoryVersion = 1

// memory is what a watcher has told others, and still owes them. With it, a restart neither repeats a page nor leaves
// one open.
type memory struct {
	Version int `json:"version"`
	// Faults has the oldest first.
	Faults []*fault   `json:"faults"`
	Blind  *blindness `json:"blind,omitempty"`
	// Outbox has the posts that the webhook has not taken yet, in order.
	Outbox []alert `json:"outbox"`

	written []byte
}

type blindness struct {
	Since  time.Time `json:"since"`
	Why    string    `json:"why"`
	Posted bool      `json:"posted,omitempty"`
}

// A folder may serve several clusters in turn, and the health of one must not end the faults of another.
func (w *Watcher) memoryFile() string {
	return filepath.Join(w.Store.Dir, fmt.Sprintf(".watch-%.6x.json", sha256.Sum256([]byte(w.Identity))))
}

// recall reports whether a watcher has seen this cluster before.
func (w *Watcher) recall() bool {
	if w.Identity == "" {
		return false
	}
	var stored memory
	content, err := os.ReadFile(w.memoryFile())
	if errors.Is(err, fs.ErrNotExist) {
		return false
	} else if err == nil {
		err = json.Unmarshal(content, &stored)
	}
	if err == nil && (stored.Version != memoryVersion || slices.ContainsFunc(stored.Faults, func(f *fault) bool {
		return f == nil || f.Alert == nil || slices.Contains(f.Episodes, nil)
	})) {
		err = errors.New("it is not in this release's format")
	}
	if err != nil {
		// A page too many is better than a watcher that does not start.
		aside := w.memoryFile() + ".unread"
		w.Log(fmt.Sprintf("starting afresh, so open faults are reported again; the old state is kept as %s: %v", aside,
			errors.Join(err, os.Rename(w.memoryFile(), aside))))
		return true
	}
	w.memory, w.written = stored, content
	return true
}

func (w *Watcher) remember() {
	if w.Identity == "" {
		return
	}
	stored := w.memory
	stored.Version = memoryVersion
	stored.Faults = lo.Filter(w.Faults, func(f *fault, _ int) bool { return f.Alert != nil })
	content, err := json.Marshal(stored)
	if err == nil && !bytes.Equal(content, w.written) {
		err = replaceFile(w.memoryFile(), content)
	}
	if !w.failed(toState, err) {
		w.written = content
	}
}

func replaceFile(path string, content []byte) error {
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
