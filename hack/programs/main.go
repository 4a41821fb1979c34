// Command programs adds a sandbox's programs to a release: programs DIR OS/ARCH...
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/shakedown/shakedown/internal/simulator/upstream"
)

func main() {
	if len(os.Args) < 3 {
		fmt.Fprintln(os.Stderr, "usage: programs DIR OS/ARCH...")
		os.Exit(2)
	}
	for _, platform := range os.Args[2:] {
		if err := upstream.Export(context.Background(), platform, os.Args[1], os.Stderr); err != nil {
			fmt.Fprintln(os.Stderr, "programs:", err)
			os.Exit(1)
		}
	}
}
