//go:build browser

package e2e

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

var screenshots = flag.String("screenshots", "", "the output `directory` for screenshots")

type browser struct {
	t   *testing.T
	ctx context.Context
}

// openBrowser navigates to url, and fails the test if the page throws an exception.
func openBrowser(t *testing.T, url string) browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true), chromedp.WSURLReadTimeout(testTimeout))
	ctx, closeBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(closeBrowser)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	thrown := chromedp.Events(ctx, runtime.ExceptionThrown)
	go func() {
		for exception, err := range thrown {
			if err == nil {
				t.Errorf("the page threw %+v", exception.ExceptionDetails.Exception)
			}
		}
	}()
	b := browser{t, ctx}
	b.runActions(chromedp.EmulateViewport(1280, 860), chromedp.Navigate(url))
	return b
}

func evaluateAction[T any](b browser, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, testTimeout)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	requireNoError(b.t, err)
	return result
}

func (b browser) runActions(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	evaluateAction(b, chromedp.Steps(actions...))
}

func (b browser) click(selector chromedp.CSS) {
	b.t.Helper()
	b.runActions(chromedp.Click(selector))
}

// waitForText waits until the page contains text and no view is loading.
func (b browser) waitForText(text string) {
	b.t.Helper()
	waitUntil(b.t, "the page contains "+text, func() bool {
		const script = `document.body.innerText.includes(%q) && !document.querySelector("[aria-busy=true]")`
		return evaluateAction(b, chromedp.Evaluate[bool](fmt.Sprintf(script, text)))
	})
}

func (b browser) saveScreenshot(name string) {
	if *screenshots != "" {
		requireNoError(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"),
			evaluateAction(b, chromedp.CaptureScreenshot()), 0o600))
	}
}

func TestBrowserReplaysACauseOfTheDemo(t *testing.T) {
	t.Parallel()
	p := startProcess(t, "", "demo", "--keep")
	b := openBrowser(t, p.waitForOutput(&p.stdout, `http://\S+#token=\S+`)[0])
	b.waitForText("default/orders")
	b.saveScreenshot("overview")
	b.runActions(chromedp.KeyEvent("j"), chromedp.KeyEvent(kb.Enter))
	b.waitForText("4 causes")
	b.saveScreenshot("causes")
	b.click("#causes tbody tr:nth-child(2) a")
	b.waitForText("1 cause")
	b.runActions(chromedp.KeyEvent("r"))
	b.waitForText("may have been delivered already")
	b.saveScreenshot("preview")
	b.click("#confirm")
	b.click("#finished")
	b.waitForText("No unresolved dead letters match")
	b.saveScreenshot("resolved")

	b.click("#theme")
	b.runActions(chromedp.SetValue(chromedp.CSS("#show"), "all"))
	b.waitForText("delivered")
	b.click("#letters button")
	b.waitForText("written to the queue of Relay default/orders")
	b.saveScreenshot("letter-dark")
}

func TestBrowserEscapesHTMLAndCancelsAReplay(t *testing.T) {
	f := newDeadLetterFixture(t, "")
	url, addr, _ := f.startConsole()
	release := newLatch(t)
	var requestCount atomic.Int64
	subscriber := newSubscriber(t, func(http.ResponseWriter, subscriberRequest) {
		if requestCount.Add(1) > 20 {
			<-release.opened
		}
	})
	const injectionPayload = `<script>document.title="owned"</script><img src=x onerror="document.title='owned'">`
	f.writeDeadLetters(0, 500, subscriber.URL, injectionPayload+"\x1b[2J%d")

	b := openBrowser(t, "http://"+addr)
	b.waitForText("no valid token")
	b.saveScreenshot("error")
	b.runActions(chromedp.Navigate(url))
	b.waitForText("There are no Relays")
	b.click("main a")
	b.waitForText(injectionPayload)
	b.runActions(chromedp.KeyEvent("/"), chromedp.KeyEvent(kb.Backspace+"2J499"+kb.Enter)) // chromedp types the slash too
	b.waitForText("1 unresolved dead letter")
	b.click("#letters button")
	b.waitForText(`{"n":499}`)
	b.saveScreenshot("escaped-html")
	const countInjected = `document.querySelectorAll("main script, main img, dialog script, dialog img").length + ` +
		`(document.title == "owned")`
	injectedCount := evaluateAction(b, chromedp.Evaluate[int](countInjected))
	assertEqual(t, "injected elements", injectedCount, 0)

	b.runActions(chromedp.KeyEvent(kb.Escape))
	evaluateAction(b, chromedp.Evaluate[string](`location.hash = "sink=dls"`))
	b.waitForText("500 unresolved")
	b.click("#replay")
	b.waitForText("Skipped, because")
	b.runActions(chromedp.SetValue(chromedp.CSS("#target"), "origin"))
	b.waitForText("Would replay 500 events")
	b.click("#confirm")
	b.waitForText("20 of 500 delivered")
	b.saveScreenshot("progress")
	b.click("#cancel")
	b.waitForText("Stopping")
	release.open()
	b.waitForText("Cancelled")
	assertEqual(t, "unresolved", len(f.listStates()), 500-len(subscriber.requests))
	assertLessThan(t, "requests of the cancelled replay", len(subscriber.requests), 100)
}
