// Package input opens files, folders and archives as plain UTF-8 streams. It never writes anything.
package input

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/mholt/archives"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits, far above real use. docs/diagnose.md lists them.
const (
	maxArchiveDepth = 4
	maxFiles        = 200_000
	maxBytes        = 64 << 30
	maxZipInMemory  = 512 << 20
	// Logs shrink at most a hundredfold or so. The ratio only counts beyond the allowance.
	maxExpansion       = 400
	expansionAllowance = 64 << 20
)

// Why a file is skipped.
var (
	ErrLimit  = errors.New("over a limit")
	ErrEmpty  = errors.New("it is empty")
	ErrBinary = errors.New("it is binary, or UTF-16 without a byte order mark")
)

// Stdin is the name under which standard input is reported.
const Stdin = "standard input"

// Named stands in for standard input, and is reported under its own name.
type Named struct {
	Name string
	io.Reader
}

// NameOf is the name of what is read for "-".
func NameOf(stdin io.Reader) string {
	if named, ok := stdin.(Named); ok {
		return named.Name
	}
	return Stdin
}

type walker struct {
	read func(name string, content io.Reader) error
	skip func(name string, why error)

	files            int
	stored, expanded int64
	// stopped is the limit on the whole path that ended the walk.
	stopped error
}

// Walk calls read for each text file at a path, where "-" is standard input. A file that cannot be
// read to its end, or for which read fails, goes to skip. The error is for a missing path.
func Walk(
	root string, stdin io.Reader, read func(name string, content io.Reader) error, skip func(name string, why error),
) error {
	w := &walker{read: read, skip: skip}
	if root == "-" {
		_ = w.settle(NameOf(stdin), w.stream(NameOf(stdin), &counter{source: stdin, count: w.countStored}, 0))
		return nil
	}
	info, err := os.Stat(root)
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", root, errors.Unwrap(err))
	}
	if !info.IsDir() {
		_ = w.settle(root, w.file(root))
		return nil
	}
	// The separator makes WalkDir follow a root that is a link.
	return filepath.WalkDir(root+string(filepath.Separator), func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			skip(name, err)
		case entry.IsDir() && entry.Name() == ".git":
			return fs.SkipDir
		case !entry.IsDir() && !isClutter(name):
			// A link to a file is followed, as in a mounted ConfigMap; pipes and devices could block.
			if info, err := os.Stat(name); err == nil && info.Mode().IsRegular() {
				return w.settle(name, w.file(name))
			}
		}
		return nil
	})
}

// isClutter also covers the alternatives in a fix folder, which count only when they are named.
func isClutter(name string) bool {
	base := path.Base(filepath.ToSlash(name))
	return strings.HasPrefix(base, "._") || base == ".DS_Store" || base == "Thumbs.db" ||
		strings.HasSuffix(base, ".example")
}

// settle reports a file that failed, and says whether the walk goes on.
func (w *walker) settle(name string, err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("it is cut short")
	}
	if err != nil {
		w.skip(name, err)
	}
	if w.stopped != nil {
		return fs.SkipAll
	}
	return nil
}

func (w *walker) file(name string) error {
	file, err := os.Open(name)
	if err != nil {
		return errors.Unwrap(err)
	}
	defer file.Close()
	// A zip's index is at its end, which a file offers without being held in memory.
	if info, err := file.Stat(); err == nil && matches(archives.Zip{}, io.NewSectionReader(file, 0, info.Size())) {
		w.stored += info.Size()
		return w.extract(name, archives.Zip{}, file, 0)
	}
	return w.stream(name, &counter{source: file, count: w.countStored}, 0)
}

func (w *walker) stream(name string, source io.Reader, depth int) error {
	if w.files++; w.files > maxFiles {
		return w.stop("more than %d files", maxFiles)
	}
	if depth > maxArchiveDepth {
		return fmt.Errorf("%w: archives are nested more than %d deep", ErrLimit, maxArchiveDepth)
	}
	buffered := bufio.NewReader(source)
	head, _ := buffered.Peek(buffered.Size()) // An error comes again with the next read.
	for _, format := range formats {
		if matches(format, bytes.NewReader(head)) {
			return w.unpack(name, format, buffered, depth)
		}
	}
	return w.text(name, buffered)
}

func (w *walker) text(name string, source io.Reader) error {
	decoded := bufio.NewReader(transform.NewReader(source, unicode.BOMOverride(transform.Nop)))
	switch head, err := decoded.Peek(decoded.Size()); {
	case bytes.IndexByte(head, 0) >= 0:
		return ErrBinary
	case errors.Is(err, io.EOF) && len(bytes.TrimSpace(head)) == 0:
		return ErrEmpty
	}
	return w.read(name, decoded)
}

func (w *walker) stop(limit string, value int) error {
	w.stopped = fmt.Errorf("%w: "+limit, ErrLimit, value)
	return w.stopped
}

func (w *walker) countStored(n int) error {
	if w.stored += int64(n); w.stored > maxBytes {
		return w.stop("more than %d GiB", maxBytes>>30)
	}
	return nil
}

func (w *walker) countExpanded(n int) error {
	if w.expanded += int64(n); w.expanded > min(expansionAllowance+maxExpansion*w.stored, maxBytes) {
		return w.stop("it expands more than %d-fold; unpack it yourself if it is sound", maxExpansion)
	}
	return nil
}

// A counter holds a stream to a limit. Its first error is final.
type counter struct {
	source io.Reader
	count  func(n int) error
	err    error
}

func (c *counter) Read(buffer []byte) (n int, _ error) {
	if c.err == nil {
		n, c.err = c.source.Read(buffer)
		c.err = cmp.Or(c.count(n), c.err)
	}
	return n, c.err
}
