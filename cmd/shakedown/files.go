package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// writeFiles writes none unless none would be lost, since a file may have been edited since it was last written.
func writeFiles(progress io.Writer, flag, dir string, files map[string]string) error {
	names := slices.Sorted(maps.Keys(files))
	for _, name := range names {
		path := filepath.Join(dir, name)
		if existing, err := os.ReadFile(path); err == nil && string(existing) != files[name] {
			return fmt.Errorf("%s exists with other content; move it away, or choose another %s", path, flag)
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s: %w", flag, err)
		}
	}
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	for _, name := range names {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(files[name]), 0o644); err != nil {
			return fmt.Errorf("%s: %w", flag, err)
		}
		fmt.Fprintln(progress, "wrote "+filepath.Join(dir, name))
	}
	return nil
}
