package cluster

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/shakedown/shakedown/framework/target"
)

func TestTheSchemaHasTheDefaultImages(t *testing.T) {
	g := NewWithT(t)
	var root described
	content, err := os.ReadFile("../../../deploy/config.schema.json")
	g.Expect(json.Unmarshal(content, &root), err).To(Succeed())
	for _, image := range target.DefaultImages() {
		if image.Key != "windows" {
			g.Expect(root.Properties["images"].Properties[image.Key].Default).To(MatchJSON(strconv.Quote(image.Reference)))
		}
	}
}

func TestWhatIsNoImageIsRefused(t *testing.T) {
	g := NewWithT(t)
	for _, image := range []string{"docker://a.example/b", "https://me:hunter2@a.example/b", "a b", "a.example/B", "a:"} {
		_, err := parseConfig([]byte("version: 1\nimages: {linux: '" + image + "'}"))
		g.Expect(err).To(MatchError(
			"images.linux: it must name an image as a pod does, as in example.com/team/name:tag"), image)
	}
	for _, image := range []string{
		"pause", "localhost:5000/pause", "111122223333.dkr.ecr.us-west-2.amazonaws.com/k8s/pause:3.10",
		"a.example/b:1@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef",
	} {
		g.Expect(parseConfig([]byte("version: 1\nimages: {pause: '" + image + "'}"))).To(HaveField("Images.Pause", image))
	}
}

func TestTheAuthFileIsBesideTheConfigurationAndASweepNeedsNone(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	path := filepath.Join(dir, "shakedown.yaml")
	g.Expect(os.WriteFile(path, []byte("version: 1\nimages: {authFile: absent.json}"), 0o600)).To(Succeed())
	g.Expect(ReadConfig(path)).To(HaveField("Images.AuthFile", filepath.Join(dir, "absent.json")))
}
