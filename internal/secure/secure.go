// Package secure makes TLS and SASL settings from the security properties of
// Kafka's Java client and of librdkafka.
package secure

import (
	"crypto/tls"
	"log/slog"

	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/penstock-go/penstock/internal/props"
)

// Settings are how connections are secured.
type Settings struct {
	// Chosen says that security.protocol is given. Without it the rest means nothing.
	Chosen bool
	// TLS is nil where the protocol has none.
	TLS *TLS
	// SASL is empty where the protocol has none.
	SASL []sasl.Mechanism
}

// Read returns what the properties ask for. What the program has set itself, in
// ownTLS and ownSASL, serves where they leave it open.
func Read(s *props.Set, ownTLS *tls.Config, ownSASL []sasl.Mechanism, log *slog.Logger) (out Settings) {
	type layers struct{ tls, sasl bool }
	var uses layers
	protocol := s.Get("security.protocol")
	out.Chosen = props.Choose(protocol, &uses, map[string]layers{"PLAINTEXT": {}, "SSL": {tls: true}, "SASL_PLAINTEXT": {sasl: true}, "SASL_SSL": {true, true}})

	// As in Java, the properties of a layer that is not in use have no effect.
	encryption, login := askTLS(s), askSASL(s)
	if uses.tls {
		out.TLS = encryption.build(ownTLS, log)
	}
	if uses.sasl {
		out.SASL = login.build(ownSASL, log)
	}
	// Java would connect in the clear.
	if given := s.Given("ssl.", "sasl."); !protocol.Given && given != "" {
		protocol.Faultf("it is missing, so %s would have no effect; set it to SSL, SASL_SSL or SASL_PLAINTEXT", given)
	}
	s.Check(fixed)
	return out
}

var fixed = []props.Fixed{
	{Names: "security.providers ssl.provider ssl.engine.factory.class ssl.secure.random.implementation", Why: "TLS is Go's own; set Config.TLS"},
	{Names: "ssl.keymanager.algorithm ssl.trustmanager.algorithm", Values: "PKIX SunX509", Why: "for other checks, set Config.TLS"},
	{Names: "enable.ssl.certificate.verification", Values: "true", Why: "put the brokers' authority in ssl.ca.location"},
	{Names: "sasl.oauthbearer.method", Values: "oidc", Why: "for tokens from elsewhere, set Config.SASL"},
	{Names: "sasl.oauthbearer.header.urlencode", Values: "true false", Why: "it is a boolean"},
	{Names: "sasl.login.refresh.window.jitter sasl.login.refresh.min.period.seconds sasl.login.refresh.buffer.seconds", Why: "use sasl.login.refresh.window.factor"},
	{Names: "sasl.login.retry.backoff.ms sasl.login.retry.backoff.max.ms", Why: "a login is tried again with its connection; use retry.backoff.ms"},
	{Names: "ssl.client.auth sasl.oauthbearer.jwks.* sasl.oauthbearer.expected.* sasl.oauthbearer.allow.unverified.* sasl.oauthbearer.clock.skew.seconds " +
		"sasl.oauthbearer.scope.claim.name sasl.oauthbearer.sub.claim.name sasl.oauthbearer.jwt.validator.class", Why: "the brokers check who connects; set it there"},
}
