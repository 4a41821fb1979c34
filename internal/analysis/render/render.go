// Package render reads a GitOps repository as kustomize, Helm, Argo CD and Flux would, and finds its clusters.
// It uses no network, runs no program, and reads no manifest outside the repositories that it is given.
package render

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/samber/lo"
	yamlv3 "go.yaml.in/yaml/v3"

	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/internal/analysis/evidence"
	"github.com/shakedown/shakedown/internal/analysis/input"
	"github.com/shakedown/shakedown/internal/analysis/render/manifest"
)

// Options say what a repository does not.
type Options struct {
	// Remotes has the folder in which the repository or chart of each address is checked out.
	Remotes map[string]string
	// Variables are filled into ${NAME}, before any that the repository has.
	Variables map[string]string
	// Cluster names the only one to read.
	Cluster string
	// Like is a checkout whose Git remotes count as the repository's own.
	Like string
	// Without has files and folders of a repository that are passed over.
	Without []string
	// Base is a cluster to which all that is read is added.
	Base *evidence.Snapshot
}

// Cluster is all that goes into one cluster.
type Cluster struct {
	// Name is a path from the repository's top, or a destination. It is empty for dumps and plain folders.
	Name string
	// Roots are the files and folders that it was rendered from.
	Roots []string
	// Snapshot is nil if the cluster's manifests are broken, and Err says how.
	Snapshot *evidence.Snapshot
	Err      error
	// Platform is set for a repository's cluster that has no VM.
	Platform bool
	// Sources has what each rendered object came from.
	Sources map[finding.Subject][]manifest.Source
}

type renderer struct {
	options Options
	// named has the checkouts among the paths, and mapped those of the options, by address.
	named  []*checkout
	mapped map[string]*checkout
	// manifests are all that were surveyed, and byKind has some of their objects.
	manifests []*file
	byKind    map[string][]*document
	// built has what kustomize made of each input, by its digest.
	built map[string][]*yamlv3.Node
}

func newRenderer(options Options) *renderer {
	return &renderer{options: options, mapped: map[string]*checkout{}, byKind: map[string][]*document{},
		built: map[string][]*yamlv3.Node{}}
}

// Read takes a snapshot of each cluster in the repositories among some paths. Dumps, plain folders and standard
// input, which is "-", go into every one. Of two objects with one name, that of the later path wins.
func Read(paths []string, stdin io.Reader, options Options) ([]Cluster, error) {
	r := newRenderer(options)
	for url, dir := range options.Remotes {
		c, err := openCheckout(dir, "")
		if err != nil {
			return nil, fmt.Errorf("--remote: %w", err)
		}
		a := parseAddress(url)
		r.mapped[path.Join(a.repository, a.path)] = c
	}
	var before, after []evidence.Layer
	var roots []*root
	notes := &part{}
	for _, path := range paths {
		switch found := r.repositoryAt(path); {
		case found != nil:
			roots, notes.gaps = append(roots, found.roots...), append(notes.gaps, found.refused.gaps...)
		case len(r.named) == 0:
			before = append(before, evidence.Layer{Path: path})
		default:
			after = append(after, evidence.Layer{Path: path})
		}
	}
	if len(r.named) == 0 {
		if options.Cluster != "" {
			return nil, fmt.Errorf("--cluster %s: the input is no repository, and is one cluster", options.Cluster)
		}
		snapshot, err := evidence.ReadLayers(options.Base, before, stdin)
		return []Cluster{{Snapshot: snapshot}}, err
	}
	groups, err := choose(r.groups(roots, notes), options.Cluster)
	if err != nil {
		return nil, err
	}
	// Each cluster reads standard input from its start.
	var piped bytes.Buffer
	replay := func() io.Reader {
		again := io.MultiReader(bytes.NewReader(piped.Bytes()), io.TeeReader(stdin, &piped))
		return input.Named{Name: input.NameOf(stdin), Reader: again}
	}
	clusters := make([]Cluster, len(groups))
	var all sync.WaitGroup
	for i, g := range groups {
		if all.Go(func() { clusters[i] = g.cluster(options.Base, before, after, replay) }); len(before)+len(after) > 0 {
			all.Wait()
		}
	}
	all.Wait()
	return clusters, nil
}

// ReadOne is Read for a command that takes one cluster.
func ReadOne(paths []string, stdin io.Reader, options Options) (*evidence.Snapshot, error) {
	clusters, err := Read(paths, stdin, options)
	if err != nil {
		return nil, err
	} else if len(clusters) > 1 {
		return nil, fmt.Errorf("there are %d clusters, so name one with --cluster: %s", len(clusters),
			strings.Join(lo.Map(clusters, func(c Cluster, _ int) string { return c.Name }), ", "))
	}
	return clusters[0].Snapshot, clusters[0].Err
}

func (r *renderer) groups(roots []*root, notes *part) []*group {
	var parts []*part
	for _, d := range r.deployRoots(roots) {
		parts = append(parts, d.parts...)
	}
	return groupsOf(parts, notes)
}

// repositoryAt is nil for what the reader of dumps takes as it is, and for what that will say cannot be read.
func (r *renderer) repositoryAt(path string) *survey {
	info, err := os.Stat(path)
	if path == "-" || err != nil || (!info.IsDir() && (!info.Mode().IsRegular() || !isManifest(path))) {
		return nil
	}
	dir, name := path, "."
	if !info.IsDir() {
		if dir, name = filepath.Dir(path), filepath.Base(path); name == "Chart.yaml" ||
			slices.Contains(kustomizationNames, name) {
			name = "."
		}
	}
	c, err := openCheckout(dir, r.options.Like)
	if err != nil {
		return nil
	}
	start, surveyed := location{c, filepath.Join(c.named, name)}, len(r.manifests)
	found := r.survey(start)
	isTop := exists(filepath.Join(start.path, ".git")) && !found.archives
	if !found.tools && !isTop && (found.dumped || found.archives || !r.severalClusters(found)) {
		r.manifests = r.manifests[:surveyed]
		return nil
	}
	r.named = append(r.named, c)
	return found
}

// severalClusters reports whether plain manifests have pools in several folders that cannot be one cluster's.
func (r *renderer) severalClusters(found *survey) bool {
	folders := func(roots []*root) int {
		return len(lo.UniqBy(roots, func(r *root) string { return r.parent().path }))
	}
	if folders(lo.Filter(found.roots, func(r *root, _ int) bool {
		return bytes.Contains(r.read().text, []byte("NodePool")) || r.label.certain
	})) < 2 {
		return false
	}
	return folders(lo.FilterMap(r.groups(found.roots, &part{}), func(g *group, _ int) (*root, bool) {
		if len(g.pieces) == 0 {
			return nil, false
		}
		return g.pieces[0].from, g.pieces[0].roles.has(pool) || g.pieces[0].label.certain
	})) > 1
}

// choose takes the cluster that is named. Without a name it leaves out those that are not for VMs, if others are.
func choose(groups []*group, name string) ([]*group, error) {
	if name == "" {
		some := slices.ContainsFunc(groups, func(g *group) bool { return g.roles.has(guest | kubeVirt) })
		return slices.DeleteFunc(groups, func(g *group) bool {
			other := some && !g.forVMs()
			if other {
				g.notes.skip("the cluster "+g.name, "nothing in it speaks of KubeVirt; --cluster has it judged all the same")
			}
			return other
		}), nil
	}
	matches := lo.Filter(groups, func(g *group, _ int) bool { return g.name == name })
	if len(matches) == 0 {
		matches = lo.Filter(groups, func(g *group, _ int) bool { return g.answersTo(name) })
	}
	if len(matches) != 1 {
		return nil, fmt.Errorf("--cluster %s: choose one of %s", name,
			strings.Join(lo.Map(groups, func(g *group, _ int) string { return g.name }), ", "))
	}
	return matches, nil
}
