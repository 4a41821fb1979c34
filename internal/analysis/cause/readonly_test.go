package cause_test

import (
	"encoding/json"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/shakedown/shakedown/internal/analysis/diagnose"
	"github.com/shakedown/shakedown/internal/analysis/evidence"
	"github.com/shakedown/shakedown/internal/analysis/preflight"
)

// A watcher keeps its objects from look to look, and they share their parts.
func TestNoRuleWritesToAnObject(t *testing.T) {
	for _, e := range examples(t) {
		snapshot, err := evidence.Read([]string{"-"}, strings.NewReader(e.text))
		if err != nil || snapshot.Empty() {
			continue
		}
		objects := snapshot.Objects()
		before := lo.Must(json.Marshal(objects))
		diagnose.Diagnose(snapshot)
		_, _ = preflight.Check(snapshot)
		NewWithT(t).Expect(json.Marshal(objects)).To(MatchJSON(before), e.name)
	}
}
