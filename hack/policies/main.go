// Command policies writes deploy/iam.
package main

import (
	"log"
	"os"
	"path/filepath"

	"github.com/shakedown/shakedown/internal/cloud/policy"
)

func main() {
	for name, document := range policy.Shipped() {
		if err := os.WriteFile(filepath.Join("deploy", "iam", name), []byte(document.JSON()), 0o644); err != nil {
			log.Fatal(err)
		}
	}
}
