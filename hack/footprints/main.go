// Command footprints copies what the specs of some runs made and broke, and how long they took, into internal/runner.
// --dry-run prints the one, and the other orders the specs and divides them into shards.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"

	"github.com/shakedown/shakedown/reports"
)

func main() {
	if err := record(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "footprints:", err)
		os.Exit(1)
	}
}

func record(dirs []string) error {
	var passed []reports.Spec
	for _, stored := range reports.Find(dirs...) {
		if stored.Damage != nil {
			return stored.Damage
		}
		for _, spec := range stored.Run.Specs {
			if spec.Verdict == reports.Passed {
				passed = append(passed, spec)
				fmt.Println("recording", spec.ID)
			}
		}
	}
	return errors.Join(
		rewrite("internal/runner/footprints.json", passed, func(s reports.Spec) reports.Footprint { return s.Footprint }),
		rewrite("internal/runner/seconds.json", passed, func(s reports.Spec) int { return int(math.Ceil(s.Seconds)) }),
	)
}

// rewrite keeps what a file says of other specs.
func rewrite[Value any](file string, specs []reports.Spec, valueOf func(reports.Spec) Value) error {
	var all map[string]Value
	content, err := os.ReadFile(file)
	if err := errors.Join(err, json.Unmarshal(content, &all)); err != nil {
		return err
	}
	for _, spec := range specs {
		all[spec.ID] = valueOf(spec)
	}
	encoded, err := json.MarshalIndent(all, "", " ")
	return errors.Join(err, os.WriteFile(file, append(encoded, '\n'), 0o600))
}
