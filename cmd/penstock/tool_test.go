package main

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/penstock-go/penstock/internal/admin"
	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/serde"
)

func TestStatusAndState(t *testing.T) {
	r := newRig(t, "postgres", logged)
	r.refuses("status", "no stored plan")
	r.send("ant=1 ape=2 bee=\x1b[2J ant=3")
	running := r.start().gives("ant=1 ape=2 bee=\x1b[2J ant=13")
	s := objects[admin.Status](r, "status")[0]
	if len(s.Members) != 1 || s.Members[0].Partitions != 2 || len(s.Stages) != 2 || len(s.Offsets) != 2 || s.Offsets[1].Owner != s.Members[0].ClientID {
		t.Errorf("the status is %+v, want one member that has the partitions of two stages", s)
	}
	state := "state --state-dir " + r.StateDir
	r.refuses(state, "a running instance has it")
	running.stop()

	r.send("ant=4")
	r.do("status", "No instance is running", "1 kafka "+r.in+" seen ", "-rows-handover - rows", r.in+" 0 kafka 4 5 1 ", "-rows-handover 0 postgres ")
	r.do(state, "0 seen 0 ")
	r.do(state+" seen", `"ant" "13"`, `"bee" "\x1b[2J"`)
	r.refuses(state+" other", "no such store")
	clear(r.env) // it needs no brokers
	for flags, want := range map[string]string{"--prefix a": "ant=13 ape=2", "--key ap": "", "--keys hex --key 617065": "617065=2", "--limit 1 --values hex": "ant=3133"} {
		var got []string
		for _, e := range objects[struct{ Key, Value string }](r, state+" seen --app "+r.app()+" "+flags) {
			got = append(got, e.Key+"="+e.Value)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s gives %q, want %q", flags, got, want)
		}
	}
	r.round("", "ant=134") // the store is none the worse
}

func TestStateDecodesByThePlan(t *testing.T) {
	r := newRig(t, "kafka", history(serde.JSON[string]()))
	r.round("a=1", "a=1")
	r.do("state seen --json --state-dir "+r.StateDir, `"key":"a","value":"1"}`)
	if got := formats["int64"].show([]byte("\x00\x00\x00\x00\x00\x00\x01\x00")); got != int64(256) {
		t.Errorf("an int64 is shown as %v", got)
	}
}

func TestDevServesAnAppAndKeepsItsData(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	serve := func(f func(brokers []string)) {
		ctx, cancel := context.WithCancel(t.Context())
		out, stdout := io.Pipe()
		code := make(chan int)
		go func() {
			defer close(code)
			defer stdout.Close()
			code <- run(ctx, []string{"dev", "--json", "--port", "0", "--dir", dir, "wide:7"}, nil, stdout, t.Output())
		}()
		defer func() {
			if cancel(); <-code != 0 {
				t.Error("dev did not stop cleanly")
			}
		}()
		var said struct{ Brokers string }
		if line, _ := bufio.NewReader(out).ReadBytes('\n'); json.Unmarshal(line, &said) != nil || !strings.HasPrefix(said.Brokers, "127.0.0.1:") {
			t.Fatalf("dev said %q, want a loopback address", line)
		}
		f([]string{said.Brokers})
	}
	var r *rig
	serve(func(brokers []string) {
		r = rigOn(t, brokers, "kafka", logged)
		r.round("a=1 a=2", "a=1 a=12")
		r.do("reset --offset IN:0=1 --yes")
		r.round("", "a=2")
		if ends, err := r.admin.ListEndOffsets(t.Context(), "wide"); err != nil || len(ends["wide"]) != 7 {
			t.Errorf("topic wide has %d partitions, want 7: %v", len(ends["wide"]), err)
		}
	})
	serve(func(brokers []string) {
		if n := len(testenv.ReadCommitted(t, brokers, r.out)); n != 3 {
			t.Errorf("%d results are left after a restart, want 3", n)
		}
	})
}

// None of these gets as far as a connection.
func TestBadInputIsNamedAndSecretsAreNot(t *testing.T) {
	t.Parallel()
	const secret = "hunter2"
	env := map[string]string{"PENSTOCK_BROKERS": strings.Join(testenv.Kafka(t), ","), "PENSTOCK_POSTGRES": "postgres://me:" + secret + "@[/db"}
	for command, phrase := range map[string]string{
		"status":                      "name the app",
		"status --app a/b":            "must be 1 to 249",
		"status --app a":              "--postgres is neither",
		"status --app a --postgres=":  "--postgres is empty",
		"status --app a -X " + secret: "name=value",
		"status --app a -X sasl.password=" + secret + " -X b=": "sasl.password",
		"status postgres://me:" + secret + "@host/db":          "unknown command",
		"status me:" + secret + "@host:9092":                   "unknown command",
		"status --app a -X sasl.password:" + secret + "==":     "name=value",
		"state --app a --key k":                                "name the store",
		"status sasl.password=" + secret:                       "unknown command",
		"status --app a --config " + t.TempDir() + "/none":     "no such file",
		"status --help":                               "PENSTOCK_POSTGRES",
		"reset --app a":                               "at least one of",
		"reset --app a --to soon":                     "is not start, end",
		"reset --app a --to=":                         "is not start, end",
		"reset --app a --to start --finish":           "none of the others",
		"reset --app a --offset t:0=-1":               "not TOPIC:PARTITION=OFFSET",
		"reset --app a --offset t:0=1 --offset t:0=2": "twice",
		"skip --app a t:0":                            "not TOPIC:PARTITION:OFFSET",
		"dead-letters replay --app a":                 "--all",
		"dead-letters lost":                           "unknown command",
		"state --app a --values xml":                  "is not one of",
		"dev --port 0 t:0":                            "from 1 to",
	} {
		stdout, stderr, code := call(t.Context(), env, strings.Fields(command)...)
		if said := stdout + stderr; !strings.Contains(said, phrase) || strings.Contains(said, secret) || (code == 0) != strings.HasSuffix(command, "--help") {
			t.Errorf("penstock %s exited with %d, want %q and no secret in:\n%s", command, code, phrase, said)
		}
	}
}

func TestOutputStaysText(t *testing.T) {
	const hostile = "é \x1b[2J\r\t\x7f\u009b\u202e\U000e0001"
	var out strings.Builder
	p := newPrinter(&out)
	p.object(payload(hostile))
	p.row(hostile+"\xff", payload(hostile), jsonText(hostile))
	p.line("%s", hostile)
	if err := p.flush(); err != nil {
		t.Fatal(err)
	}
	if i := strings.IndexFunc(out.String(), func(r rune) bool { return r != '\n' && (!strconv.IsPrint(r) || r == '\ufffd') }); i >= 0 {
		t.Errorf("byte %d of %q is not text", i, &out)
	}
	var back string
	if err := json.NewDecoder(strings.NewReader(out.String())).Decode(&back); err != nil || back != hostile {
		t.Errorf("the JSON gives %q, %v, want %q", back, err, hostile)
	}
}

func TestLetterFromTheFarFutureIsListed(t *testing.T) {
	var out strings.Builder
	p := newPrinter(&out)
	p.object(summarize(admin.Letter{Time: time.UnixMilli(1.8e15), Err: io.EOF}))
	if err := p.flush(); err != nil || !strings.Contains(out.String(), `"time":"59009-`) {
		t.Errorf("got %q, %v", &out, err)
	}
}

func TestLongWorkShowsProgress(t *testing.T) {
	out, stderr := io.Pipe()
	p := showProgress(stderr, time.Millisecond)
	p.set("reading offsets", 3, 8)
	line, _ := bufio.NewReader(out).ReadString('\n')
	out.Close()
	if p.stop(); !strings.HasSuffix(line, "] reading offsets: 3 of 8\n") {
		t.Errorf("the progress is %q", line)
	}
}
