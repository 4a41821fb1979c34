// Package browser tests the pages in Chromium, which must be on the PATH.
package browser

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	. "github.com/onsi/gomega"

	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/internal/analysis/cause"
	"github.com/shakedown/shakedown/reports"
)

// press sends a key's character with the key, as a keyboard does.
// chromedp's KeyEvent types it even when the page has taken the key.
func press(keys string) chromedp.Action[chromedp.Void] {
	return chromedp.Func(func(ctx context.Context, tab *chromedp.Target) error {
		for _, key := range keys {
			events := kb.Encode(key)
			down, up := *events[0], *events[len(events)-1]
			down.Text = events[1].Text
			for _, event := range []input.DispatchKeyEventParams{down, up} {
				if _, err := cdp.Call(ctx, tab, input.DispatchKeyEvent, event); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// show saves a run's reports and starts a browser. It returns the tab, and the address of the page.
func show(t *testing.T, run *reports.Run) (tab context.Context, page string) {
	t.Helper()
	dir := t.TempDir()
	NewWithT(t).Expect(run.Save(dir)).To(Succeed())
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(cancel)
	// Ubuntu denies Chromium the user namespaces that its sandbox needs. It opens only this page, and resolves no name.
	ctx, closeBrowser := chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:], chromedp.NoSandbox,
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND"), chromedp.WSURLReadTimeout(time.Minute))...)
	t.Cleanup(closeBrowser)
	tab, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	return tab, "file://" + filepath.Join(dir, "report.html")
}

func TestAReportIsFilteredAndLinkedIntoByKeyboard(t *testing.T) {
	const markup = `<img src=x onerror="document.title='taken'">`
	g := NewWithT(t)
	run := &reports.Run{Specs: []reports.Spec{
		reports.NewSpec("start", "A VM starts", []string{"lifecycle"}, reports.Passed, ""),
		reports.NewSpec("spot", "A VM moves", []string{"interruption"}, reports.Failed, markup),
		reports.NewSpec("full", "A VM gets a node", []string{"scheduling"}, reports.Failed, "It stuck."),
	}}
	run.Specs[2].Findings = []finding.Finding{
		cause.New(finding.TSCFrequencyUnavailable, finding.Subject{Name: "win-0"}, cause.Names{}),
	}
	tab, page := show(t, run)
	specsAfter := func(selector string, actions ...chromedp.Action[chromedp.Void]) ([]string, error) {
		g.Expect(chromedp.Do(tab, actions...)).To(Succeed())
		return chromedp.Run(tab, chromedp.Evaluate[[]string](
			`Array.from(document.querySelectorAll("`+selector+`")).filter(e => e.checkVisibility()).map(e => e.id)`))
	}

	g.Expect(specsAfter(".spec", chromedp.Navigate(page))).To(Equal([]string{"spot", "full", "start"}))
	g.Expect(specsAfter("img")).To(BeEmpty())
	g.Expect(specsAfter(".spec", press("\t\t\t\t "))).To(Equal([]string{"spot", "full"}))
	g.Expect(specsAfter(".spec", press(" /Life"))).To(Equal([]string{"start"}))
	// The link's spec is filtered out, and closed.
	link := chromedp.CSS(`.causes a[href="#full"]`)
	g.Expect(specsAfter(".spec[open]", chromedp.Focus(link), press(kb.Enter))).To(ContainElement("full"))
	g.Expect(specsAfter(".spec[open]", chromedp.Navigate("about:blank"), chromedp.Navigate(page+"#start"))).
		To(ContainElement("start"))
}

// wholeLabels lists the timeline's texts that fit their own box and the timeline's.
const wholeLabels = `(() => {
  const timeline = document.querySelector(".timeline"), frame = timeline.getBoundingClientRect();
  const walker = document.createTreeWalker(timeline, NodeFilter.SHOW_TEXT), range = new Range(), whole = [];
  while (walker.nextNode()) {
    range.selectNode(walker.currentNode);
    const text = range.getBoundingClientRect(), box = walker.currentNode.parentElement.getBoundingClientRect();
    if ([box, frame].every((b) => text.left >= b.left - 1 && text.right <= b.right + 1)) whole.push(range.toString());
  }
  return whole;
})()`

func TestTheLabelsOfATimelineAreWhole(t *testing.T) {
	const (
		step = "starting a VM for which no node has room, and waiting for Karpenter to launch another one"
		node = "ip-10-200-100-200.ap-southeast-2.compute.internal-with-a-name-that-goes-on-and-on"
	)
	g, spec := NewWithT(t), reports.NewSpec("full", "A VM gets a node", nil, reports.Failed, "It stuck.")
	spec.Timeline = []reports.Moment{
		{At: time.Unix(0, 0), Lane: reports.LaneStep, What: step},
		{At: time.Unix(1, 0), Lane: reports.LaneStep, What: "waiting"},
		{At: time.Unix(600, 0), Lane: reports.LaneNode, Object: node, What: "NotReady"},
	}
	tab, page := show(t, &reports.Run{Specs: []reports.Spec{spec}})
	g.Expect(chromedp.Do(tab, chromedp.Navigate(page))).To(Succeed())
	g.Expect(chromedp.Run(tab, chromedp.Evaluate[[]string](wholeLabels))).To(
		ContainElements(HaveSuffix(step), HaveSuffix("NotReady"), node))
}
