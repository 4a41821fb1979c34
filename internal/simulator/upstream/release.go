package upstream

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// releaseURL is set when a release is linked. It is the folder of that release's files.
var releaseURL string

// releaseIndex lists a release's programs, as sha256sum would.
const releaseIndex = "programs.txt"

var (
	errNotReleased = errors.New("the release does not have it")
	errAltered     = errors.New("with SHAKEDOWN_RELEASE=none it is built instead")
)

// A release has programs that were built from the same pins.
type release struct {
	url *url.URL
	// checksums is nil until the index has been asked for.
	checksums map[string]string
	// unreachable is why the index could not be had.
	unreachable error
}

// findRelease returns nil if all programs are to be built.
func findRelease() (*release, error) {
	chosen := strings.TrimSpace(cmp.Or(os.Getenv("SHAKEDOWN_RELEASE"), releaseURL))
	if chosen == "" || chosen == "none" {
		return nil, nil
	}
	folder, err := url.Parse(chosen)
	if err != nil || folder.Host == "" || (folder.Scheme != "https" && folder.Scheme != "http") {
		return nil, errors.New("SHAKEDOWN_RELEASE must be none, or the URL under which a release's files are, " +
			"as in https://github.com/OWNER/NAME/releases/download/v1.2.3")
	}
	return &release{url: folder}, nil
}

// assetOf names a cached file in a release. Its folder's name has a digest of all that it was built from.
func assetOf(path string) string {
	return filepath.Base(filepath.Dir(path)) + "_" + filepath.Base(path) + ".gz"
}

func (r *release) get(ctx context.Context, name string, into io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.url.JoinPath(name).String(), nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s", request.URL.Redacted(), response.Status)
	}
	_, err = io.Copy(into, response.Body)
	return err
}

func (r *release) checksumOf(ctx context.Context, asset string) (string, error) {
	if r.checksums == nil {
		// A firewall that drops packets must not hold the build up for long.
		ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
		defer cancel()
		var index bytes.Buffer
		r.checksums, r.unreachable = map[string]string{}, r.get(ctx, releaseIndex, &index)
		for line := range strings.Lines(index.String()) {
			if checksum, name, found := strings.Cut(strings.TrimSpace(line), "  "); found {
				r.checksums[name] = checksum
			}
		}
	}
	if r.unreachable == nil && r.checksums[asset] == "" {
		return "", errNotReleased
	}
	return r.checksums[asset], r.unreachable
}

// download unpacks an asset only after it has matched its checksum.
func (r *release) download(ctx context.Context, asset, checksum, output string) error {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Minute)
	defer cancel()
	var packed bytes.Buffer
	if err := r.get(ctx, asset, &packed); err != nil {
		return err
	}
	if got := fmt.Sprintf("%x", sha256.Sum256(packed.Bytes())); got != checksum {
		return fmt.Errorf("%s has the checksum %s, and the release's %s says %s; %w", asset, got, releaseIndex, checksum,
			errAltered)
	}
	content, err := gzip.NewReader(&packed)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(output, os.O_WRONLY|os.O_CREATE, 0o755) //nolint:gosec // It is a program.
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

// Export builds the default programs for a platform, such as linux/arm64, and adds them to a release's folder.
func Export(ctx context.Context, platform, dir string, progress io.Writer) error {
	store, err := openCache(progress)
	if err != nil {
		return err
	}
	store.release = nil
	store.goos, store.goarch, _ = strings.Cut(platform, "/")
	karpenter, kubeVirt := karpenterPin(DefaultKarpenter), kubeVirtPin(defaultKubeVirtOn(store.goos))
	for _, p := range []pin{etcdPin, kubernetesPin, karpenter, kubeVirt} {
		for _, wanted := range p.products() {
			path, err := store.ensure(ctx, p, wanted)
			if err != nil {
				return err
			}
			if err := addAsset(dir, path); err != nil {
				return err
			}
		}
	}
	return nil
}

func addAsset(dir, path string) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err = packer.Write(content)
	index, openErr := os.OpenFile(filepath.Join(dir, releaseIndex), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err := errors.Join(err, packer.Close(), openErr); err != nil {
		return err
	}
	_, err = fmt.Fprintf(index, "%x  %s\n", sha256.Sum256(packed.Bytes()), assetOf(path))
	return errors.Join(err, index.Close(), os.WriteFile(filepath.Join(dir, assetOf(path)), packed.Bytes(), 0o644))
}
