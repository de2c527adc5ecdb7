package secure_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/internal/secure/securetest"
	"github.com/penstock-go/penstock/stream"
)

type properties = map[string]string

// secret is in every password here, and must be in no error.
const secret = "hunter2"

func broker(t *testing.T, options ...kfake.Opt) []string {
	cluster := securetest.Must(kfake.NewCluster(append(options, kfake.NumBrokers(1))...))
	t.Cleanup(cluster.Close)
	return cluster.ListenAddrs()
}

func apply(t *testing.T, p properties) stream.Config {
	t.Helper()
	c := stream.Config{Logger: slog.New(slog.NewTextHandler(t.Output(), nil))}
	if err := c.Apply(p); err != nil {
		t.Fatal(err)
	}
	return c
}

// ping makes a new connection as an app would.
func ping(t *testing.T, brokers []string, c stream.Config) error {
	options := []kgo.Opt{kgo.SeedBrokers(brokers...), kgo.SASL(c.SASL...), kgo.RequestRetries(0)}
	if c.TLS != nil {
		options = append(options, kgo.DialTLSConfig(c.TLS))
	}
	client := securetest.Must(kgo.NewClient(append(options, c.Client...)...))
	defer client.Close()
	return client.Ping(t.Context())
}

// expect wants an error that has a phrase, or none if that is empty.
func expect(t *testing.T, err error, phrase string) {
	t.Helper()
	if (err == nil) != (phrase == "") || err != nil && (!strings.Contains(err.Error(), phrase) || strings.Contains(err.Error(), secret)) {
		t.Errorf("got error %v, want %q and no secret", err, phrase)
	}
}
