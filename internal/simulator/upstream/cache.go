package upstream

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/shakedown/shakedown/internal/process"
)

// CacheDir is where built programs and the state of `sandbox up` are kept.
func CacheDir() (string, error) {
	if dir := os.Getenv("SHAKEDOWN_CACHE"); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("finding a cache folder (set SHAKEDOWN_CACHE): %w", err)
	}
	return filepath.Join(dir, "shakedown"), nil
}

type cache struct {
	root     string
	progress io.Writer
	programs Programs
	forecast buildForecast
	// goos and goarch are the platform of the programs.
	goos, goarch string
	release      *release
	// mu guards progress, the release's index, and the programs that builds fill in side by side.
	mu sync.Mutex
}

func openCache(progress io.Writer) (*cache, error) {
	root, err := CacheDir()
	released, releaseErr := findRelease()
	programs := Programs{Paths: map[Program]string{}, Versions: map[string]string{}}
	return &cache{
		root: filepath.Join(root, "programs"), progress: progress, programs: programs, goos: runtime.GOOS,
		goarch: runtime.GOARCH, release: released,
	}, cmp.Or(err, releaseErr)
}

func (c *cache) logLine(line string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	fmt.Fprintln(c.progress, line)
}

// A product is one cached file, and how to make it.
type product struct {
	name string
	make recipe
}

type recipe func(j *job, output string) error

func (p pin) programProduct(program Program) product {
	return product{string(program), func(j *job, output string) error {
		return j.build(p.packages[program], p.ldflags, output)
	}}
}

func (p pin) manifestsProduct() product {
	return product{"manifests.yaml", func(j *job, output string) error {
		manifests, err := p.manifests(j)
		if err != nil {
			return err
		}
		return os.WriteFile(output, manifests, 0o600)
	}}
}

func (p pin) products() (all []product) {
	for _, program := range slices.Sorted(maps.Keys(p.packages)) {
		all = append(all, p.programProduct(program))
	}
	if p.manifests != nil {
		all = append(all, p.manifestsProduct())
	}
	return append(all, p.licensesProduct())
}

func (c *cache) folderOf(p pin, goMod, goSum []byte) string {
	key := sha256.Sum256(fmt.Append(nil, goMod, goSum, p.ldflags+p.printer, buildFlags, c.goos, c.goarch))
	return filepath.Join(c.root, fmt.Sprintf("%s-%x", p.name, key[:6]))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// releasedChecksum is empty for a file that has to be built.
func (c *cache) releasedChecksum(ctx context.Context, path string) string {
	if c.release == nil {
		return ""
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	checksum, err := c.release.checksumOf(ctx, assetOf(path))
	if err != nil {
		fmt.Fprintf(c.progress, "%s cannot be downloaded: %v\n", filepath.Base(path), err)
	}
	return checksum
}

// ensure returns the path of a pin's product, which it downloads or builds unless it is cached.
func (c *cache) ensure(ctx context.Context, p pin, wanted product) (string, error) {
	goMod, goSum, err := c.moduleFiles(ctx, p)
	if err != nil {
		return "", err
	}
	path, title := filepath.Join(c.folderOf(p, goMod, goSum), wanted.name), wanted.name+" ("+p.title+")"
	if exists(path) {
		return path, nil
	}
	defer c.forecast.end(Program(wanted.name))
	if checksum := c.releasedChecksum(ctx, path); checksum != "" {
		err := c.produce(ctx, path, "downloading "+title, false, func(_ *job, output string) error {
			return c.release.download(ctx, assetOf(path), checksum, output)
		})
		if err == nil || errors.Is(err, errAltered) || ctx.Err() != nil {
			return path, err
		}
		c.logLine(err.Error())
	}
	return path, c.produce(ctx, path, "building "+title, false, func(j *job, output string) error {
		if err := errors.Join(
			os.WriteFile(filepath.Join(j.dir, "go.mod"), goMod, 0o600),
			os.WriteFile(filepath.Join(j.dir, "go.sum"), goSum, 0o600),
		); err != nil {
			return err
		}
		return wanted.make(j, output)
	})
}

// produce makes a file under a lock. The file appears whole or not at all.
func (c *cache) produce(ctx context.Context, path, doing string, again bool, build recipe) error {
	cached := func() bool { return exists(path) && !again }
	if cached() {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return fmt.Errorf("making the cache folder (SHAKEDOWN_CACHE moves it): %w", err)
	}
	defer c.report(ctx, doing)()
	lock := flock.New(path + ".lock")
	if _, err := lock.TryLockContext(ctx, 200*time.Millisecond); err != nil {
		return fmt.Errorf("waiting for another process that is %s: %w", doing, err)
	}
	defer lock.Close()
	if cached() {
		return nil
	}
	scratch, err := os.MkdirTemp(filepath.Dir(path), "build-")
	if err != nil {
		return fmt.Errorf("%s: %w", doing, err)
	}
	group, err := process.NewGroup(scratch)
	if err != nil {
		return err
	}
	defer group.Close()
	work := &job{ctx: ctx, group: group, dir: filepath.Join(scratch, "module"), scratch: scratch}
	work.platform = []string{"GOOS=" + c.goos, "GOARCH=" + c.goarch}
	output := filepath.Join(scratch, "output")
	if err = os.Mkdir(work.dir, 0o750); err == nil {
		err = build(work, output)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", doing, err)
	}
	return os.Rename(output, path)
}
