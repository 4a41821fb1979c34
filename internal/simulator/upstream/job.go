package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/shakedown/shakedown/internal/process"
)

// A job runs the go command in one module.
type job struct {
	ctx     context.Context
	group   *process.Group
	dir     string
	scratch string
	// platform is GOOS and GOARCH for the programs. The go command's other work is for this machine.
	platform []string
}

// Leaving out debug information saves about a tenth of a cold build.
var buildFlags = []string{"-trimpath", "-buildvcs=false", "-gcflags=all=-dwarf=false"}

func (j *job) goCommand(args ...string) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	command := exec.Command("go", args...)
	command.Dir, command.Stdout, command.Stderr = j.dir, &stdout, &stderr
	// A lazier collector makes the compiler about a fifth faster.
	command.Env = append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off", "GOFLAGS=", "GOOS=", "GOARCH=", "GOGC=400",
		"GOTMPDIR="+j.scratch)
	if args[0] == "build" || slices.Contains(args, "-deps") {
		command.Env = append(command.Env, j.platform...)
	}
	running, err := j.group.Start(command)
	if errors.Is(err, exec.ErrNotFound) {
		return nil, errors.New("the go command is not on the PATH; it builds the upstream programs once")
	} else if err != nil {
		return nil, err
	}
	select {
	case <-j.ctx.Done():
		return nil, context.Cause(j.ctx)
	case <-running.Done():
	}
	if err := running.Wait(); err != nil {
		return nil, fmt.Errorf("go %s: %w\n%s", args[0], err, errorLines(stderr.String()))
	}
	return stdout.Bytes(), nil
}

func errorLines(output string) string {
	const maxLines = 20
	var lines []string
	for line := range strings.Lines(output) {
		if !strings.HasPrefix(line, "go: downloading") && len(lines) < maxLines {
			lines = append(lines, "    "+line)
		}
	}
	return strings.TrimRight(strings.Join(lines, ""), "\n")
}

func (j *job) list(format, importPath string) (string, error) {
	output, err := j.goCommand("list", "-f", format, importPath)
	return strings.TrimSpace(string(output)), err
}

func (j *job) build(importPath, ldflags, output string) error {
	args := append(append([]string{"build"}, buildFlags...), "-ldflags=-s -w"+ldflags, "-o", output, importPath)
	_, err := j.goCommand(args...)
	return err
}

func (j *job) karpenterCRDs() ([]byte, error) {
	dir, err := j.list("{{.Dir}}", karpenterModule+"/pkg/apis")
	if err != nil {
		return nil, err
	}
	return readCRDs(filepath.Join(dir, "crds"))
}

func readCRDs(dir string) ([]byte, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("reading Karpenter's CRDs: %w", err)
	}
	var stream []byte
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".yaml" {
			continue
		}
		crd, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, fmt.Errorf("reading Karpenter's CRDs: %w", err)
		}
		stream = append(append(stream, "\n---\n"...), crd...)
	}
	if len(stream) == 0 {
		return nil, fmt.Errorf("%s holds no CRDs", dir)
	}
	return stream, nil
}
