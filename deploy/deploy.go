// Package deploy holds the manifests and policies that give shakedown its rights. A run checks its own against them.
package deploy

import "embed"

// Files has this folder's manifests.
//
//go:embed *.yaml
var Files embed.FS
