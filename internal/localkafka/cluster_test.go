package localkafka_test

import (
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/internal/localkafka"
	"github.com/penstock-go/penstock/internal/testenv"
)

// needJava skips a test unless real servers were asked for and this machine can start one.
func needJava(t *testing.T) {
	t.Helper()
	testenv.RealKafka(t)
	if _, err := localkafka.Java(); err != nil {
		t.Skip(err)
	}
}

func TestRecordsOutliveABroker(t *testing.T) {
	needJava(t)
	dir := t.TempDir()
	cluster, err := localkafka.Start(t.Context(), localkafka.Options{Dir: dir, Heap: "256m"})
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()
	brokers, broker := cluster.Addrs(), cluster.Broker(0)
	testenv.CreateTopic(t, brokers, "kept", 1)
	testenv.Produce(t, brokers, &kgo.Record{Topic: "kept", Value: []byte("before")})

	pid := broker.Pid()
	if err := broker.Restart(t.Context()); err != nil {
		t.Fatal(err)
	}
	if broker.Pid() == pid {
		t.Error("the broker kept its process")
	}
	if got := testenv.ReadCommitted(t, brokers, "kept"); len(got) != 1 || string(got[0].Value) != "before" {
		t.Errorf("read %v after the restart, want the one record", got)
	}

	if err := cluster.Close(); err != nil {
		t.Fatal(err)
	}
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("Close left %v, %v", left, err)
	}
}

func TestBadPropertyIsNamed(t *testing.T) {
	needJava(t)
	_, err := localkafka.Start(t.Context(), localkafka.Options{Properties: map[string]string{"num.io.threads": "many"}})
	if err == nil || !strings.Contains(err.Error(), "num.io.threads") {
		t.Errorf("got %v, want an error that names the property", err)
	}
}
