package e2etelemetry_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-go/penstock/internal/plan"
	"github.com/penstock-go/penstock/internal/statuspage"
	"github.com/penstock-go/penstock/internal/telemetry"
	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/stream"
)

// wantText waits until the texts of what a selector finds, joined by bars, match a pattern.
func (b *browser) wantText(selector, pattern string) {
	b.Helper()
	b.await(fmt.Sprintf(`[...document.querySelectorAll(%q)].map(e => e.innerText).join("|").replace(/\s+/g, " ")`, selector), regexp.MustCompile(pattern).MatchString)
}

func (b *browser) wantValue(expression, want string) {
	b.Helper()
	b.await(expression, func(got string) bool { return got == want })
}

// wantTidy checks that the page is no wider than its window, and that so many arrows join
// the topics and stages, each from the foot of one to the head of another and through none.
func (b *browser) wantTidy(arrows int) {
	b.Helper()
	b.wantValue(`document.documentElement.scrollWidth <= innerWidth`, "true")
	b.wantValue(`[...document.querySelectorAll("#graph > .layers > svg > path")].filter(path => {
		const origin = path.ownerSVGElement.getBoundingClientRect(), length = path.getTotalLength();
		const boxes = [...document.querySelectorAll(".topic, .stage")].map(box => box.getBoundingClientRect());
		const inBox = (along, down) => {
			const p = path.getPointAtLength(along), x = p.x + origin.x, y = p.y + origin.y + down;
			return boxes.some(r => r.left < x && x < r.right && r.top + 1 < y && y < r.bottom - 1);
		};
		return length > 0 && inBox(0, -4) && inBox(length, 10) && !Array.from({length: 50}, (_, i) => inBox(length * i / 50, 0)).includes(true);
	}).length`, fmt.Sprint(arrows))
}

// site serves a handler that can be replaced, under a prefix.
type site struct {
	url     string
	handler atomic.Pointer[http.Handler]
}

func newSite(t *testing.T, h http.Handler) *site {
	s, mux := new(site), http.NewServeMux()
	s.handler.Store(&h)
	mux.HandleFunc("/ops/penstock/", func(w http.ResponseWriter, r *http.Request) { (*s.handler.Load()).ServeHTTP(w, r) })
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.url = server.URL + "/ops/penstock/"
	return s
}

// One browser serves all the cases, since it is dear to start.
func TestThePageInABrowser(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	b.resize(1280, 800)
	s := showRunningApp(t, b)
	showAwkwardApp(b, s)
	for _, url := range b.requests {
		if url != s.url && url != s.url+"status" && url != "data:," {
			t.Errorf("the page asked for %s", url)
		}
	}
	if len(b.complaints) > 0 || len(b.requests) < 2 {
		t.Errorf("the browser made the requests %q, and complains: %q", b.requests, b.complaints)
	}

	s.handler.Store(new(http.NotFoundHandler()))
	b.wantText("#state, #alert", `^no answer\|.*HTTP 404`)
}

func showRunningApp(t *testing.T, b *browser) *site {
	r := newRig(t, 1)
	other := r.config.Name + "-other"
	testenv.CreateTopic(t, r.config.Brokers, other, 1)
	topology := stream.NewTopology()
	topology.From(text(r.in)).Merge(topology.From(text(other))).Reduce("latest", latest).Stream().Repartition("mix", 1).To(text(r.out))
	r.start(t.Context(), topology)
	s := newSite(t, r.app.Handler())
	b.open(s.url)
	b.wantText("h1, #state", "^"+r.config.Name+`\|ready$`)
	b.wantText(".stage .title", `^Stage 1 commits to kafka\|Stage 2 commits to kafka$`)
	b.wantText(".step", `Merge\|Reduce latest store latest\|write mix-repartition\|read mix-repartition\|write `+r.out)
	b.wantTidy(5)

	b.await(`document.querySelector("#figures dd").innerText`, func(rate string) bool {
		r.send(r.record("a", "1"))
		return rate != "" && !strings.HasPrefix(rate, "0/") && !strings.HasPrefix(rate, "–")
	})

	// A paused input with an older record holds the other back.
	r.await("penstock.input.lag", is(0), topic(r.in))
	must(t, r.app.Pause(stream.InputOf(other)))
	must(t, r.app.Commit(t.Context()))
	held := r.record("b", "2")
	held.Topic, held.Timestamp = other, time.Now().Add(-time.Minute)
	r.send(held)
	r.await("penstock.input.awaited", is(1), topic(other))
	r.send(r.record("c", "3"), r.record("d", "4"))
	b.wantText(".note", "^"+r.in+" waits for "+other+"$")
	b.wantText(".topic.waited", "^"+other+" .* lag 1 · awaited$")
	b.wantText(".topic", "^"+r.in+" [^|]* lag 2")
	b.shoot("running")
	return s
}

// markup would run, or make elements, anywhere that it did not stay text.
const markup = `</script><img src=x onerror="document.title='run'"><b>&amp;`

// awkward is an app in every state at once, whose first input moves 1,500 records a second.
type awkward struct{ began time.Time }

func (awkward) Failure() error { return nil }

func (a awkward) Snapshot() telemetry.Snapshot {
	seconds := int64(time.Since(a.began).Seconds())
	at := a.began.Add(time.Duration(seconds) * time.Second)
	return telemetry.Snapshot{
		App: markup, At: at, State: telemetry.Running, NotReady: markup, DeadLetters: map[string]int64{"constructor": 3},
		Globals: []telemetry.Global{{Topic: "rates", Store: "rate", Next: 6, End: 8}},
		Tasks: []telemetry.Task{
			{Stage: "constructor", State: telemetry.TaskRunning, EventTime: at.Add(-90 * time.Second), WaitingOn: markup, Inputs: []telemetry.Input{
				{Topic: "constructor", Records: 1500 * seconds, Lag: 1_250_000, Paused: telemetry.Alignment}, {Topic: markup, Lag: 7},
			}},
			{Stage: "there", State: telemetry.TaskRestoring, Restores: []telemetry.Restore{{Store: markup, From: 100, Next: 350, End: 1100}}},
			{Stage: "there", Partition: 1, State: telemetry.TaskStandby, Restores: []telemetry.Restore{{Store: "copy", Next: 5, End: 9}}},
			{Stage: "late", State: telemetry.TaskAssigned, Error: markup},
		},
	}
}

// awkwardStages has a loop, and an arrow that passes a stage by.
func awkwardStages() []plan.DrawnStage {
	reads := func(name string, kind plan.Kind) plan.DrawnStep {
		return plan.DrawnStep{Label: "read", Reads: &plan.DrawnTopic{Name: name, Kind: kind}}
	}
	writes := func(name string, from ...int) plan.DrawnStep {
		return plan.DrawnStep{Label: "write", From: from, Writes: &plan.DrawnTopic{Name: name, Kind: plan.Repartition}}
	}
	return []plan.DrawnStage{
		{Name: "constructor", Place: "kafka", Steps: []plan.DrawnStep{
			reads("constructor", ""), reads(markup, ""), reads("back", plan.Repartition),
			{Label: markup, From: []int{0, 1}, Stores: []plan.DrawnStore{{Name: markup}}}, writes("there", 3), writes("late", 2, 3),
		}},
		{Name: "there", Place: "kafka", Steps: []plan.DrawnStep{reads("there", plan.Repartition), writes("back", 0), writes("onward", 0)}},
		{Name: "late", Place: markup, Steps: []plan.DrawnStep{
			reads("late", plan.Repartition), reads("onward", plan.Repartition),
			{Label: "LookupGlobal rate", From: []int{0, 1}, LooksUp: &plan.DrawnTopic{Name: "rates"}}, {Label: "Into rows", From: []int{2}, Sink: true},
		}},
	}
}

// showAwkwardApp puts another app behind the page that is open.
func showAwkwardApp(b *browser, s *site) {
	s.handler.Store(new(http.Handler(statuspage.Handler{App: awkward{time.Now()}, Stages: awkwardStages()})))
	quoted := regexp.QuoteMeta(markup)
	b.wantText("h1, #state", "^"+quoted+`\|not ready: `+quoted+"$")
	b.wantText(".stage .title", "Stage 3 commits to "+quoted)
	b.wantText(".step", quoted+" local store "+quoted)
	b.wantText(".topic", `constructor 1,500/s · lag 1.25M\|`+quoted)
	b.wantText(".stage .live", `^1 waiting 3 dead letters\|1 restoring, 25% 1 standby\|1 retrying$`)
	b.wantText("tbody tr:first-child", `^Global table restoring rates 2 ?\|Stage 1 / 0 waiting constructor paused: alignment 1,500 1.25M 1.5 min\|`)
	b.wantText(".note", `^store rate: 75%, 2 to go\|constructor waits for `+quoted+`\|store `+quoted+`: 25%, 750 to go\|store copy: 4 behind\|`+quoted+"$")
	b.wantValue(`[...document.querySelectorAll("progress")].map(bar => bar.value)`, "0.75,0.25")
	b.wantText(".topic", "rates global table · lag 2")
	b.wantValue(`document.images.length + document.title`, "0"+markup+" · Penstock")
	b.wantTidy(12)
	b.shoot("awkward")

	b.resize(380, 800)
	b.call("Emulation.setEmulatedMedia", `{"features": [{"name": "prefers-color-scheme", "value": "dark"}]}`, new(struct{}))
	b.wantTidy(12)
	b.shoot("narrow")
}
