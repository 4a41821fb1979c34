// Stamp points a copy of the folder deploy at a released image, and packages its chart:
//
//	stamp DIR IMAGE VERSION OUT
package main

import (
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"
	"sigs.k8s.io/kustomize/kyaml/yaml"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 5 {
		log.Fatal("usage: stamp DIR IMAGE VERSION OUT")
	}
	dir, image, version, out := os.Args[1], os.Args[2], os.Args[3], os.Args[4]
	if err := stampManifest(filepath.Join(dir, "watch.yaml"), image+":"+version); err != nil {
		log.Fatal(err)
	}
	if err := packageChart(filepath.Join(dir, "chart"), image, version, out); err != nil {
		log.Fatal(err)
	}
}

var localImage = regexp.MustCompile(`(image: *)"?shakedown:local"?`)

func stampManifest(path, image string) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if !localImage.Match(content) {
		return errors.New(path + " does not have the image shakedown:local")
	}
	return os.WriteFile(path, localImage.ReplaceAll(content, []byte("${1}"+image)), 0o644)
}

func packageChart(dir, image, version, out string) error {
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	about := filepath.Join(dir, "Chart.yaml")
	if err := errors.Join(
		setImage(filepath.Join(dir, "values.yaml"), image, version),
		set(about, strings.TrimPrefix(version, "v"), "version"), set(about, version, "appVersion"),
	); err != nil {
		return err
	}
	chart, err := loader.LoadDir(dir)
	if err == nil {
		_, err = chartutil.Save(chart, out)
	}
	return err
}

// setImage takes a value `image` that is a whole reference, or one that has a repository and a tag.
func setImage(values, image, version string) error {
	root, err := yaml.ReadFile(values)
	if err != nil {
		return err
	}
	if field := root.Field("image"); field != nil && field.Value.YNode().Kind == yaml.ScalarNode {
		return set(values, image+":"+version, "image")
	}
	return errors.Join(set(values, image, "image", "repository"), set(values, version, "image", "tag"))
}

// set keeps the file's comments, which are a chart's manual. Only a field at the top may be new.
func set(path, value string, field ...string) error {
	root, err := yaml.ReadFile(path)
	if err != nil {
		return err
	}
	node, err := root.Pipe(yaml.Lookup(field...))
	if len(field) == 1 {
		node, err = root.Pipe(yaml.LookupCreate(yaml.ScalarNode, field...))
	}
	if err != nil || node == nil {
		return errors.Join(fmt.Errorf("%s lacks %s", path, strings.Join(field, ".")), err)
	}
	node.YNode().SetString(value)
	return yaml.WriteFile(root, path)
}
