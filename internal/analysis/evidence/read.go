package evidence

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/internal/analysis/input"
	"github.com/shakedown/shakedown/internal/strict"
	"github.com/shakedown/shakedown/internal/text"
)

// Read takes a snapshot from files, folders and archives, and from standard input for "-".
// Each is recognised by its content. One that is damaged becomes a needed gap, as long as anything is of use.
func Read(paths []string, stdin io.Reader) (*Snapshot, error) {
	return (&reader{snapshot: &Snapshot{}}).read(paths, stdin)
}

func (r *reader) read(paths []string, stdin io.Reader) (*Snapshot, error) {
	layers := make([]Layer, len(paths))
	for i, path := range paths {
		layers[i].Path = path
	}
	return r.readLayers(layers, stdin)
}

func (r *reader) readLayers(layers []Layer, stdin io.Reader) (*Snapshot, error) {
	r.bundles, r.lists = map[string]string{}, map[string]bool{}
	for _, layer := range layers {
		r.inLayer = map[finding.Subject]bool{}
		if err := r.readLayer(layer, stdin); err != nil {
			return nil, err
		}
	}
	for _, folder := range slices.Sorted(maps.Keys(r.bundles)) {
		if !r.lists[folder] {
			r.lostObjects = true
			r.note(r.bundles[folder], errors.New("the bundle's objects.json is missing or not whole"), true)
		}
	}
	if r.fatal != nil {
		return nil, r.fatal
	}
	if !r.understood {
		return nil, errors.New(strings.Join(r.problems[:min(len(r.problems), 5)], "; "))
	}
	if r.lostObjects {
		// A pod that is missing may then be a damaged one, not a deleted one.
		maps.DeleteFunc(r.snapshot.Coverage, func(_ string, coverage Coverage) bool { return coverage == Listed })
	}
	if dropped := r.snapshot.Messages.Dropped(); dropped > 0 {
		r.snapshot.lack("the oldest part of the logs",
			fmt.Sprintf("they hold too many different statements; %d were dropped", dropped))
	}
	return r.snapshot, nil
}

type reader struct {
	snapshot   *Snapshot
	strict     bool
	pending    []input.Document
	understood bool
	problems   []string
	fatal      error
	// damaged holds the present file's documents that could not be decoded.
	damaged     []input.Document
	lostObjects bool
	// fragments holds those that are whole but no object, such as a pasted status or the API server's refusal.
	fragments []input.Document
	// inLayer has the configuration that the present layer has given so far.
	inLayer map[finding.Subject]bool
	// named is the present path, as gaps name it.
	named string
	// needed and passedOver count the gaps.
	needed, passedOver int
	// bundles has the file of each bundle's header, by folder. lists has the folders that hold a whole list.
	bundles map[string]string
	lists   map[string]bool
}

const maxDamaged = 20

// readPath expects something of each path, since someone named it. The files within one may be of any kind.
func (r *reader) readPath(root string, stdin io.Reader) error {
	readFile := r.readFile
	if r.strict {
		readFile = r.readConfiguration
	}
	known, neededBefore := false, r.needed
	if r.named = root; root == "-" {
		r.named = input.NameOf(stdin)
	}
	err := input.Walk(root, stdin, func(name string, content io.Reader) error {
		if r.strict && name != r.named && quotesManifests(name) {
			return nil
		}
		err := readFile(name, content)
		known = known || err == nil
		return err
	}, func(name string, why error) {
		if name == r.named || !errors.Is(why, input.ErrEmpty) { // Dumps are full of empty logs.
			r.note(name, why, name == r.named || !isOtherKind(name, why))
		}
	})
	if err == nil && !known && r.needed == neededBefore {
		r.note(r.named, errors.New("it holds no files that are recognised"), true)
	}
	return err
}

// isOtherKind tells a file that was never evidence from evidence that cannot be read.
func isOtherKind(name string, why error) bool {
	meantAsText := slices.Contains([]string{".yaml", ".yml", ".json", ".log"}, strings.ToLower(filepath.Ext(name)))
	return errors.Is(why, errUnrecognised) || (errors.Is(why, input.ErrBinary) && !meantAsText)
}

func (r *reader) note(name string, why error, needed bool) {
	const maxGaps = 50
	reason := text.OneLine(why.Error(), 300)
	r.problems = append(r.problems, name+": "+reason)
	gap, count := finding.Gap{What: name, Why: reason, Needed: true}, &r.needed
	if !needed {
		gap, count = finding.Gap{What: name, Why: "skipped: " + reason}, &r.passedOver
	}
	if *count++; *count <= maxGaps {
		r.snapshot.Gaps = append(r.snapshot.Gaps, gap)
	}
}

func (r *reader) readFile(name string, content io.Reader) error {
	// Decoding is most of the work for a large dump, so it is done in batches on all cores.
	const batchSize = 256
	documents, useful := 0, false
	flush := func() { useful = r.decodePending(name) || useful }
	found := name != r.named && filepath.Ext(name) != ".log"
	recognised, err := input.Read(content, name, found, &r.snapshot.Messages, func(document input.Document) {
		if documents++; document.EndOfList {
			r.lists[filepath.Dir(name)] = true
		} else if r.pending = append(r.pending, document); len(r.pending) == batchSize {
			flush()
		}
	})
	problemsBefore := len(r.problems)
	flush()
	// What was cut or edited by hand may still hold a telling message. Beside whole objects it would only mislead.
	for _, document := range r.damaged {
		recognised = (!useful && document.ReadAsText(name, &r.snapshot.Messages, found)) || recognised
	}
	for _, document := range r.fragments {
		recognised = document.ReadAsText(name, &r.snapshot.Messages, found) || recognised
	}
	fragments := len(r.fragments)
	r.fragments = nil
	r.damaged, r.lostObjects = nil, r.lostObjects || (err != nil && documents > 0)
	r.understood = r.understood || useful || recognised
	switch {
	case err != nil && r.strict && documents > 0:
		r.fatal = errors.Join(r.fatal, fmt.Errorf("%s: %w", name, err))
	case err != nil || useful || recognised:
		return err
	case documents == fragments:
		return errUnrecognised
	case len(r.problems) == problemsBefore:
		// A dump has many files of other kinds, which are no gap.
		r.problems = append(r.problems, name+": holds no pod, node, event, VM or Karpenter object")
	}
	return nil
}

type decoded struct {
	object Object
	// made has what a document of another kind stands for.
	made   []Object
	header *bundleHeader
	cloud  *Cloud
	isText bool
	err    error
}

var (
	errNewerBundle  = errors.New("this bundle is from a newer shakedown; upgrade to read it")
	errUnrecognised = errors.New("not recognised as Kubernetes objects, events, describe output or a controller's log")
)

func (r *reader) decodeDocument(document input.Document) decoded {
	raw, err := document.JSON()
	if err != nil {
		return decoded{err: err}
	}
	meta := metav1.TypeMeta{APIVersion: document.APIVersion, Kind: document.Kind}
	if err := json.Unmarshal(raw, &meta); err != nil {
		return decoded{err: err}
	}
	if meta.Kind == "" && meta.APIVersion == "" {
		cloud, err := decodeCloud(raw)
		return decoded{cloud: cloud, isText: cloud == nil, err: err}
	}
	if meta.Kind == "Status" {
		return decoded{isText: true}
	}
	if intended := intendedKind(meta); intended != "" {
		return decoded{err: strict.At(document.Text, "kind", "is "+meta.Kind+", but must be "+intended)}
	}
	if r.strict && makers[meta.GroupVersionKind().GroupKind()] != nil {
		return decodeDeclaration(meta, document.Text, raw)
	}
	if meta.Kind != bundleType.Kind {
		object, err := decodeObject(meta, raw)
		if r.strict {
			object, err = checkManifest(document, meta, raw, object, err)
		}
		return decoded{object: object, err: err}
	}
	if meta != bundleType {
		return decoded{err: errNewerBundle}
	}
	header := &bundleHeader{}
	return decoded{header: header, err: json.Unmarshal(raw, header)}
}

func (r *reader) decodePending(file string) (useful bool) {
	results := make([]decoded, len(r.pending))
	workqueue.ParallelizeUntil(context.Background(), runtime.GOMAXPROCS(0), len(results), func(i int) {
		results[i] = r.decodeDocument(r.pending[i])
	})
	for i, result := range results {
		document := r.pending[i]
		switch {
		case errors.Is(result.err, errNewerBundle):
			r.fatal = fmt.Errorf("%s: %w", file, result.err)
		case result.err != nil && r.strict:
			if mistake, located := errors.AsType[strict.Mistake](result.err); located {
				document.Line += mistake.Line - 1
			}
			r.fatal = errors.Join(r.fatal,
				fmt.Errorf("%s:%d: %s", file, document.Line, text.OneLine(result.err.Error(), 300)))
		case result.err != nil:
			needed := mayBeRead(document)
			r.note(fmt.Sprintf("%s:%d", file, document.Line), result.err, needed)
			if r.lostObjects = r.lostObjects || needed; len(r.damaged) < maxDamaged {
				r.damaged = append(r.damaged, document)
			}
		case result.isText:
			r.fragments = append(r.fragments, document)
		case result.cloud != nil:
			r.snapshot.Cloud.add(*result.cloud, Position{file, document.Line})
			useful = true
		case result.header != nil:
			r.snapshot.adopt(*result.header)
			r.bundles[filepath.Dir(file)] = file
			useful = true
		case result.made != nil:
			for _, object := range result.made {
				r.addMade(object, Position{file, document.Line})
				r.keepManifest(object, document)
			}
			useful = true
		case result.object != nil:
			r.noteReplaced(result.object, Position{file, document.Line})
			r.snapshot.addAt(result.object, Position{file, document.Line})
			r.keepManifest(result.object, document)
			if useful = true; document.InList {
				r.snapshot.cover(KindOf(result.object), Listed)
			}
		}
	}
	r.pending = r.pending[:0]
	return useful
}

// mayBeRead is false only for a damaged document that is surely of a kind which no rule reads.
func mayBeRead(document input.Document) bool {
	stated := document.StatedKind()
	if stated == "" || strings.HasSuffix(stated, "List") || stated == bundleType.Kind {
		return true
	}
	resembles := func(kind string) bool { return spells(stated, kind) || strings.HasPrefix(kind, stated) }
	for own := range ownDecoders {
		if resembles(own.Kind) {
			return true
		}
	}
	return slices.ContainsFunc(kinds(), func(k *kind) bool { return resembles(k.Kind) })
}
