package secure_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"net/http/httptest"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-go/penstock/internal/secure/securetest"
	"github.com/penstock-go/penstock/internal/statedb"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/stream"
)

// startAgain returns the error of an app that has reached its brokers before, or nil if it keeps trying.
func startAgain(t *testing.T, brokers []string, c stream.Config) error {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	c.Name, c.Brokers, c.StateDir, c.Logger = "app", brokers, t.TempDir(), slog.New(slog.DiscardHandler)
	dir := securetest.Must(statedb.Lock(ctx, filepath.Join(c.StateDir, c.Name)))
	securetest.Must(0, dir.NoteReached(brokers))
	securetest.Must(0, dir.Unlock())
	topology := stream.NewTopology()
	topology.From(stream.NewTopic("in", serde.String, serde.String)).To(stream.NewTopic("out", serde.String, serde.String))
	return securetest.Must(stream.NewApp(topology, c)).Run(ctx)
}

// The cases run at once, as each spends its time waiting for a first answer.
func TestRefusedCredentialsAreNoOutage(t *testing.T) {
	t.Parallel()
	ca := securetest.NewAuthority()
	trust := properties{"ssl.ca.pem": ca.PEM()}
	plain, strict := broker(t, kfake.TLS(ca.Issue("127.0.0.1").TLS())), broker(t, kfake.TLS(mutual(ca)))
	tokens := httptest.NewServer(&securetest.Tokens{ID: "app", Secret: secret + "2"})
	defer tokens.Close()
	// So pgx checks a server under sslmode=verify-ca.
	ownCheck := &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(state tls.ConnectionState) error {
		_, err := state.PeerCertificates[0].Verify(x509.VerifyOptions{Roots: x509.NewCertPool()})
		return err
	}}
	oauth := securetest.Must(kfake.NewCluster(kfake.NumBrokers(1), kfake.TLS(ca.Issue("127.0.0.1").TLS())))
	defer oauth.Close()
	oauth.ControlKey(kmsg.SASLHandshake.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		oauth.KeepControl()
		return req.ResponseKind(), nil, true
	})

	var cases sync.WaitGroup
	defer cases.Wait()
	for _, tc := range []struct {
		want    string
		brokers []string
		config  stream.Config
	}{
		{"failed to verify certificate", plain, apply(t, overTLS())},
		{"unknown authority", plain, stream.Config{TLS: ownCheck}},
		{"certificate required", strict, apply(t, overTLS(trust))},
		{"invalid_client", oauth.ListenAddrs(), apply(t, overTLS(trust, login("OAUTHBEARER", ""), properties{
			"sasl.oauthbearer.token.endpoint.url": tokens.URL, "sasl.oauthbearer.client.id": "app", "sasl.oauthbearer.client.secret": secret,
		}))},
	} {
		cases.Go(func() { expect(t, startAgain(t, tc.brokers, tc.config), tc.want) })
	}
}
