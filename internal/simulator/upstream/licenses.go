package upstream

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var licenseFile = regexp.MustCompile(`(?i)^(licen[cs]e|notice|copying|patents)`)

// licensesProduct has the terms of all modules in a pin's programs, which a release must pass on.
func (p pin) licensesProduct() product {
	return product{"licenses.txt", func(j *job, output string) error {
		const format = "{{with .Module}}{{.Path}}\t{{.Dir}}{{else}}Go\t{{context.GOROOT}}{{end}}"
		listed, err := j.goCommand(slices.AppendSeq([]string{"list", "-deps", "-f", format}, maps.Values(p.packages))...)
		if err != nil {
			return err
		}
		var all []byte
		for _, line := range slices.Compact(slices.Sorted(strings.Lines(string(listed)))) {
			module, dir, _ := strings.Cut(strings.TrimSpace(line), "\t")
			entries, err := os.ReadDir(dir)
			for _, entry := range entries {
				if !entry.IsDir() && licenseFile.MatchString(entry.Name()) {
					terms, readErr := os.ReadFile(filepath.Join(dir, entry.Name()))
					all, err = fmt.Appendf(all, "==> %s: %s <==\n\n%s\n", module, entry.Name(), terms), errors.Join(err, readErr)
				}
			}
			if err != nil {
				return err
			}
		}
		return os.WriteFile(output, all, 0o600)
	}}
}
