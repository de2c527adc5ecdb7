package e2etelemetry_test

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/stream"
)

func TestTheHandlerWorksUnderAnyPrefix(t *testing.T) {
	topology := stream.NewTopology()
	topology.From(text("in")).To(text("out"))
	app, err := stream.NewApp(topology, stream.Config{Name: "app", Brokers: []string{"127.0.0.1:1"}, StateDir: t.TempDir()})
	must(t, err)
	mux := http.NewServeMux()
	mux.Handle("/", app.Handler())
	mux.Handle("/as/is/", app.Handler())
	mux.Handle("/stripped/", http.StripPrefix("/stripped", app.Handler()))
	mux.Handle("/slash/", http.StripPrefix("/slash/", app.Handler()))
	for _, prefix := range []string{"/", "/as/is/", "/stripped/", "/slash/"} {
		for _, want := range []struct {
			method, name string
			code         int
			words        string
		}{
			{"GET", "", 200, "<!doctype html>"}, {"GET", "healthz", 200, "ok"}, {"HEAD", "healthz", 200, ""}, {"GET", "readyz", 503, "the app is starting"},
			{"GET", "status", 200, `"tasks": []`}, {"GET", "other", 404, ""}, {"POST", "status", 405, "read-only"},
		} {
			if w := serve(mux, want.method, prefix+want.name); w.Code != want.code || !strings.Contains(w.Body.String(), want.words) {
				t.Errorf("%s %s gives %d %.200s", want.method, prefix+want.name, w.Code, w.Body)
			}
		}
	}
}

func TestABrokerOutageLeavesTheAppLive(t *testing.T) {
	t.Parallel()
	r, link := newRig(t, 1), new(testenv.Cable)
	r.config.Client = []kgo.Opt{kgo.Dialer(link.Dial)}
	r.send(r.record("a", "1"))
	r.start(t.Context(), r.copies())
	r.await(consumed, is(1))
	r.awaitReady()

	link.Cut(true)
	r.send(r.record("b", "2"))
	r.awaitReadiness(http.StatusServiceUnavailable, "")
	r.await("penstock.ready", is(0))
	link.Cut(false)
	r.awaitReady()
	r.await(consumed, is(2))

	var status struct {
		Version int
		App     string
		Member  struct{ ID string }
		Sent    map[string]int
		Tasks   []struct {
			State  string
			Inputs []struct{ Committed, Records int }
		}
		Stages []struct{ Name, Place string }
	}
	var body string
	testenv.Eventually(t, patience, "the status to have the commit", func() bool {
		_, body = r.get("/status")
		must(t, json.Unmarshal([]byte(body), &status))
		return len(status.Tasks) == 1 && len(status.Tasks[0].Inputs) == 1 && status.Tasks[0].Inputs[0].Committed == 2
	})
	if status.Version != 1 || status.App != r.config.Name || status.Member.ID == "" || status.Sent[r.out] != 2 ||
		status.Tasks[0].Inputs[0].Records != 2 || status.Stages[0].Name != r.in || status.Stages[0].Place != "kafka" {
		t.Errorf("the status is %s", body)
	}
	must(t, r.stop())
	r.awaitReadiness(http.StatusServiceUnavailable, "the app is stopped")
}

func TestAnAppThatHasFailedIsNotLive(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.config.DeadLetters = stream.DeadLetters{Accept: stream.AcceptAll, Redact: func(*processor.Error) { panic("no policy") }}
	r.send(r.record("a", "bad"))
	r.start(t.Context(), r.copies())
	testenv.Eventually(t, patience, "/healthz to fail", func() bool {
		code, _ := r.get("/healthz")
		return code == http.StatusServiceUnavailable
	})
	if _, status := r.get("/status"); !strings.Contains(status, `"state": "failed"`) || !strings.Contains(status, "offset 0: redact its dead letter: panic: no policy") {
		t.Errorf("the status is %s", status)
	}
	if letters := testenv.ReadCommitted(t, r.config.Brokers, r.config.Name+"-dead-letters"); len(letters) > 0 {
		t.Errorf("a letter that was not redacted is stored: %q", letters[0].Value)
	}
}

func TestMermaid(t *testing.T) {
	topology := stream.NewTopology()
	topology.From(text("in").WithPattern(regexp.MustCompile(`"]<b>.*`))).Repartition("mix", 2).Reduce("latest", latest).To(text("out"))
	got, err := topology.DescribeMermaid()
	must(t, err)
	if want := `flowchart TD
  t1(["in"])
  t2(["#60;app#62;-mix-repartition"])
  t3(["out"])
  subgraph s1 ["stage 1, commits to kafka"]
    s1n1["read<br>and topics that match ^(?:#34;#93;#60;b#62;.#42;)#36;"]
    s1n2["write"]
  end
  subgraph s2 ["stage 2, commits to kafka"]
    s2n1["read"]
    s2n2["Reduce latest<br>store latest"]
    s2n3["write"]
  end
  t1 --> s1n1
  s1n1 --> s1n2
  s1n2 --> t2
  t2 --> s2n1
  s2n1 --> s2n2
  s2n2 --> s2n3
  s2n3 --> t3
`; got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
