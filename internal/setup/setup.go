// Package setup loads the configuration under test: a built-in one, or the user's own, adapted to the sandbox.
package setup

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/internal/analysis/evidence"
	"github.com/shakedown/shakedown/internal/analysis/input"
	"github.com/shakedown/shakedown/internal/analysis/render"
)

// Read takes a snapshot of setups, each a built-in name or a path.
// An object replaces an earlier one of the same kind and name.
func Read(setups []string, repository Repository) (*evidence.Snapshot, error) {
	layers, stdin, err := Layers(setups, nil, nil)
	if err != nil {
		return nil, err
	}
	return render.ReadOne(layers, stdin, repository.Options)
}

// Layers turns setups and more paths into paths alone. A built-in setup becomes the standard input.
func Layers(setups, paths []string, stdin io.Reader) ([]string, io.Reader, error) {
	layers := slices.Concat(setups, paths)
	for i, name := range setups {
		if _, err := os.Stat(name); !slices.Contains(fixtures.SetupNames(), name) && err == nil {
			continue
		}
		builtIn, err := fixtures.BuiltInSetup(name)
		if err != nil {
			return nil, nil, err
		}
		if slices.Contains(layers, "-") {
			return nil, nil, errors.New("a built-in setup cannot be layered with another, or with standard input")
		}
		layers[i], stdin = "-", input.Named{Name: "setup " + name, Reader: bytes.NewReader(builtIn.Manifests)}
	}
	return layers, stdin, nil
}

// Load layers setups for a sandbox. With none, it is the recommended one.
func Load(setups []string, repository Repository) (fixtures.Setup, error) {
	if len(setups) == 0 {
		setups = []string{fixtures.Recommended}
	}
	if len(setups) == 1 && slices.Contains(fixtures.SetupNames(), setups[0]) {
		if repository.Given() {
			return fixtures.Setup{}, errors.New("--cluster, --remote and --var go with --setup and a repository")
		}
		return fixtures.BuiltInSetup(setups[0])
	}
	snapshot, err := Read(setups, repository)
	if err != nil {
		return fixtures.Setup{}, err
	}
	name := strings.Join(setups, " + ")
	if repository.Cluster != "" {
		name += " (" + repository.Cluster + ")"
	}
	if len(snapshot.NodePools) == 0 {
		problem := "the setup " + name + " has no NodePool"
		for _, gap := range snapshot.Gaps {
			if gap.Needed {
				return fixtures.Setup{}, errors.New(problem + ", unless in " + gap.What + ": " + gap.Why)
			}
		}
		return fixtures.Setup{}, errors.New(problem)
	}
	return adapt(name, snapshot)
}
