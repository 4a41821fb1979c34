package evidence

import (
	"archive/tar"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/internal/text"
)

// A bundle is bundle.json, objects.json, logs/ and perhaps cloud.json.
// Each is recognised by its content, like any input.
var bundleType = metav1.TypeMeta{APIVersion: "shakedown.test/v1", Kind: "EvidenceBundle"}

type bundleHeader struct {
	metav1.TypeMeta `json:",inline"`
	TakenAt         time.Time           `json:"takenAt"`
	Focus           Focus               `json:"focus"`
	Coverage        map[string]Coverage `json:"coverage"`
	Gaps            []finding.Gap       `json:"notChecked"`
}

func (s *Snapshot) adopt(header bundleHeader) {
	if header.TakenAt.After(s.TakenAt) {
		s.TakenAt, s.Focus = header.TakenAt, header.Focus
	}
	for kind, coverage := range header.Coverage {
		s.cover(kind, coverage)
	}
	s.Gaps = append(s.Gaps, header.Gaps...)
}

// bundleFiles is the one way out for a snapshot, and scrubs all of it.
func (s *Snapshot) bundleFiles(write func(name string, size int, content io.Reader) error) error {
	whole := func(name string, content []byte) error { return write(name, len(content), bytes.NewReader(content)) }
	header, headerErr := text.JSON(bundleHeader{bundleType, s.TakenAt, s.Focus, s.Coverage, s.Gaps}, "  ")
	objects, size, objectsErr := s.packObjects()
	cloud, cloudErr := text.JSON(s.Cloud, " ")
	if err := errors.Join(headerErr, objectsErr, cloudErr); err != nil {
		return err
	}
	err := errors.Join(whole("bundle.json", append(header, '\n')), write("objects.json", size, objects))
	if !s.Cloud.Empty() {
		err = errors.Join(err, whole("cloud.json", append(cloud, '\n')))
	}
	for _, log := range s.logs {
		err = errors.Join(err, whole(log.name, []byte(text.Scrub(string(log.text)))))
	}
	return err
}

// packObjects holds the list compressed. An archive needs its size first, and the JSON of a large cluster would take
// several times the memory of a watcher, just when that is needed.
func (s *Snapshot) packObjects() (list io.Reader, size int, err error) {
	var packed bytes.Buffer
	packer, _ := flate.NewWriter(&packed, flate.BestSpeed) // The level is valid, and writing to memory cannot fail.
	add := func(piece []byte) {
		n, _ := packer.Write(piece)
		size += n
	}
	add([]byte("{\n \"kind\": \"List\",\n \"apiVersion\": \"v1\",\n \"items\": ["))
	for i, object := range s.Objects() {
		encoded, err := text.JSON(object, " ")
		if err != nil {
			return nil, 0, err
		}
		add([]byte(lo.Ternary(i == 0, "\n  ", ",\n  ")))
		add(bytes.ReplaceAll(encoded, []byte("\n"), []byte("\n  ")))
	}
	add([]byte("\n ]\n}\n"))
	return flate.NewReader(&packed), size, packer.Close()
}

// WriteBundle saves a collected snapshot in a folder.
func (s *Snapshot) WriteBundle(dir string) error {
	if err := os.MkdirAll(filepath.Join(dir, "logs"), 0o750); err != nil {
		return fmt.Errorf("saving the bundle: %w", err)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return fmt.Errorf("saving the bundle: %w", err)
	}
	defer root.Close()
	return s.bundleFiles(func(name string, _ int, content io.Reader) error {
		file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return errors.Join(err, file.Close())
	})
}

// WriteArchive saves a collected snapshot as a .tar.gz.
func (s *Snapshot) WriteArchive(out io.Writer) error {
	compressed := gzip.NewWriter(out)
	archive := tar.NewWriter(compressed)
	return errors.Join(s.bundleFiles(func(name string, size int, content io.Reader) error {
		if err := archive.WriteHeader(&tar.Header{Name: "bundle/" + name, Mode: 0o600, Size: int64(size),
			ModTime: s.TakenAt}); err != nil {
			return err
		}
		_, err := io.Copy(archive, content)
		return err
	}), archive.Close(), compressed.Close())
}
