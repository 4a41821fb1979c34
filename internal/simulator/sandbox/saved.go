package sandbox

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"github.com/shakedown/shakedown/internal/simulator/upstream"
)

// A savedEtcd is a file with the CRDs and APIServices that an earlier sandbox's API server has checked and stored.
// Taking them in is half of its work at a start, and it then holds up each kind's first objects for two seconds.
type savedEtcd struct{ path, etcdURL string }

// An entry is a key and its value, as etcd's JSON gateway has them.
type entry struct {
	Key      []byte `json:"key"`
	Value    []byte `json:"value,omitempty"`
	RangeEnd []byte `json:"range_end,omitempty"`
}

func newSavedEtcd(etcdURL, apiServer string, all crds) (savedEtcd, error) {
	cache, err := upstream.CacheDir()
	digest := sha256.New()
	fmt.Fprintln(digest, apiServer)
	err = errors.Join(err, json.NewEncoder(digest).Encode(all))
	return savedEtcd{filepath.Join(cache, "etcd", fmt.Sprintf("%x.json", digest.Sum(nil)[:8])), etcdURL}, err
}

// restore says no if there is nothing to restore. A file that is damaged counts as none, and is saved anew.
func (s savedEtcd) restore(ctx context.Context) (restored bool, err error) {
	var entries []entry
	content, _ := os.ReadFile(s.path)
	if whole := json.Unmarshal(content, &entries) == nil; !whole {
		return false, nil
	}
	for _, saved := range entries {
		if _, err := s.call(ctx, "put", saved); err != nil {
			return false, err
		}
	}
	return len(entries) > 0, nil
}

func (s savedEtcd) save(ctx context.Context) error {
	entries, err := s.call(ctx, "range", entry{Key: []byte("/registry/api"), RangeEnd: []byte("/registry/apj")})
	if err := errors.Join(err, os.MkdirAll(filepath.Dir(s.path), 0o750)); err != nil {
		return err
	}
	// Other sandboxes may be reading or saving it.
	draft, err := os.CreateTemp(filepath.Dir(s.path), "draft-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	if err := errors.Join(json.NewEncoder(draft).Encode(entries), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), s.path)
}

func (s savedEtcd) call(ctx context.Context, method string, argument entry) ([]entry, error) {
	body, _ := json.Marshal(argument) // Bytes always encode.
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.etcdURL+"/v3/kv/"+method, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("etcd answers %s to a %s", response.Status, method)
	}
	var reply struct {
		Entries []entry `json:"kvs"`
	}
	err = json.NewDecoder(response.Body).Decode(&reply)
	return reply.Entries, err
}
