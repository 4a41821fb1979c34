package main

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
)

func TestTheGeneratedPagesAreCurrent(t *testing.T) {
	for name, wanted := range generatedPages() {
		page, err := os.ReadFile(filepath.Join("../../docs", name))
		NewWithT(t).Expect(string(page) == wanted, err).To(BeTrue(), "docs/%s is stale; run `make docs`", name)
	}
}
