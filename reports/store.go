package reports

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/shakedown/shakedown/internal/text"
)

const (
	recordFile = "run.json"
	junitFile  = "junit.xml"
	pageFile   = "report.html"
	// Each shard has a spec.
	mostShards = 10_000
)

// Save writes run.json, junit.xml and report.html.
func (r *Run) Save(dir string) error {
	record, recordErr := text.JSON(r, " ")
	junit, junitErr := r.JUnit()
	page, pageErr := r.HTML()
	if err := errors.Join(recordErr, junitErr, pageErr); err != nil {
		return err
	}
	return saveFiles(dir, map[string][]byte{recordFile: record, junitFile: junit, pageFile: page})
}

// saveFiles replaces each file whole, so that a crash never leaves half of one.
func saveFiles(dir string, files map[string][]byte) error {
	err := os.MkdirAll(dir, 0o750)
	for name, content := range files {
		path := filepath.Join(dir, name)
		draft := fmt.Sprintf("%s.%d.new", path, os.Getpid())
		if err == nil {
			err = os.WriteFile(draft, append(content, '\n'), 0o644) // Reports hold no secrets.
		}
		if err == nil {
			err = os.Rename(draft, path)
		}
	}
	if err != nil {
		return fmt.Errorf("saving the reports: %w", err)
	}
	return nil
}

// Stored is a run's folder. Either Run or Damage is set.
type Stored struct {
	Dir    string
	Run    *Run
	Damage error
}

// Find reads the runs in and under some paths, each once. A path without any is damaged too.
func Find(paths ...string) (all []Stored) {
	seen := map[string]bool{}
	for _, path := range paths {
		dirs, err := runFolders(path)
		if err != nil {
			all = append(all, Stored{Dir: path, Damage: err})
		}
		for _, dir := range dirs {
			if whole, _ := filepath.Abs(dir); !seen[whole] {
				run, err := load(dir)
				seen[whole], all = true, append(all, Stored{dir, run, err})
			}
		}
	}
	return all
}

func runFolders(path string) (dirs []string, err error) {
	if info, err := os.Stat(path); err != nil {
		return nil, errors.Unwrap(err)
	} else if !info.IsDir() && filepath.Base(path) == recordFile {
		return []string{filepath.Dir(path)}, nil
	} else if !info.IsDir() {
		return nil, errors.New("it is not a folder of reports")
	}
	dirs, err = search(path, map[string]bool{})
	if err == nil && dirs == nil {
		err = errors.New("it holds no " + recordFile)
	}
	return dirs, err
}

// search follows links, and enters each folder once.
func search(dir string, entered map[string]bool) (dirs []string, err error) {
	resolved, err := filepath.EvalSymlinks(dir)
	if resolved, _ = filepath.Abs(resolved); err != nil || entered[resolved] {
		return nil, err
	}
	entered[resolved] = true
	entries, err := os.ReadDir(dir)
	if holdsRun(entries) {
		dirs = append(dirs, dir)
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if info, statErr := os.Stat(path); statErr != nil || info.IsDir() {
			more, moreErr := search(path, entered)
			dirs, err = append(dirs, more...), errors.Join(err, moreErr)
		}
	}
	return dirs, err
}

func load(dir string) (*Run, error) {
	content, err := os.ReadFile(filepath.Join(dir, recordFile))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", recordFile, errors.Unwrap(err))
	}
	var whole struct {
		Run
		Partial *bool `json:"partial"`
	}
	if err := json.Unmarshal(content, &whole); err != nil && whole.SchemaVersion <= SchemaVersion {
		return nil, fmt.Errorf("%s is damaged: %w", recordFile, err)
	}
	run := &whole.Run
	if run.SchemaVersion > SchemaVersion {
		return nil, fmt.Errorf("%s has schemaVersion %d, which needs a newer shakedown", recordFile, run.SchemaVersion)
	} else if run.SchemaVersion < 1 || whole.Partial == nil || len(run.Specs) == 0 || run.Target.Name == "" ||
		run.Target.StandIns == nil || run.Setup.Name == "" {
		return nil, fmt.Errorf("%s is damaged: it lacks its schemaVersion, partial, specs, target, standIns or setup",
			recordFile)
	}
	if shard := run.Shard; shard != (Shard{}) && (shard.Index < 1 || shard.Index > shard.Of || shard.Of > mostShards) {
		return nil, fmt.Errorf("%s is damaged: there is no shard %d/%d", recordFile, shard.Index, shard.Of)
	}
	run.Partial = *whole.Partial
	ids := map[string]bool{"": true}
	for _, spec := range run.Specs {
		if ids[spec.ID] || headings[spec.Verdict] == "" {
			return nil, fmt.Errorf("%s is damaged: the spec %q has no id of its own, or the unknown verdict %q",
				recordFile, spec.ID, spec.Verdict)
		}
		ids[spec.ID] = true
	}
	return run, nil
}
