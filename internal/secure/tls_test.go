package secure_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"maps"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/penstock-go/penstock/internal/secure/securetest"
	"github.com/penstock-go/penstock/stream"
)

func overTLS(all ...properties) properties {
	p := properties{"security.protocol": "SSL"}
	for _, more := range all {
		maps.Copy(p, more)
	}
	return p
}

// mutual returns the settings of a broker that trusts, and is issued by, ca.
func mutual(ca securetest.Identity) *tls.Config {
	c := ca.Issue("127.0.0.1").TLS()
	c.ClientAuth, c.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
	c.ClientCAs.AddCert(ca.Certificate)
	return c
}

// jks returns a store of one authority, and of the key of chain's first if there is one.
func jks(ca securetest.Identity, chain ...securetest.Identity) []byte {
	entry := func(id securetest.Identity) keystore.Certificate {
		return keystore.Certificate{Type: "X.509", Content: id.Certificate.Raw}
	}
	store := keystore.New()
	securetest.Must(0, store.SetTrustedCertificateEntry("caroot", keystore.TrustedCertificateEntry{Certificate: entry(ca)}))
	if len(chain) > 0 {
		key := keystore.PrivateKeyEntry{PrivateKey: securetest.Must(x509.MarshalPKCS8PrivateKey(chain[0].Key))}
		for _, id := range chain {
			key.CertificateChain = append(key.CertificateChain, entry(id))
		}
		securetest.Must(0, store.SetPrivateKeyEntry("client", key, []byte(secret+"key")))
	}
	var file bytes.Buffer
	securetest.Must(0, store.Store(&file, []byte(secret)))
	return file.Bytes()
}

func TestMutualTLSFromEveryKindOfStore(t *testing.T) {
	ca := securetest.NewAuthority()
	middle := ca.Issue("")
	me, brokers := middle.Issue("client"), broker(t, kfake.TLS(mutual(ca)))
	file, binary := func(s string) string { return securetest.File(t, s) }, func(b []byte, err error) string { return securetest.File(t, securetest.Must(b, err)) }
	oneLine := strings.NewReplacer("\n", " ").Replace
	encrypted := string(pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: securetest.Must(pkcs8.MarshalPrivateKey(me.Key, []byte(secret), nil))}))
	keys12 := binary(pkcs12.Modern.Encode(me.Key, me.Certificate, []*x509.Certificate{ca.Certificate, middle.Certificate}, secret))
	trust12 := binary(pkcs12.Legacy.EncodeTrustStore([]*x509.Certificate{ca.Certificate}, secret))
	keysJKS, trustJKS := binary(jks(ca, me, middle), nil), binary(jks(ca), nil)

	for name, p := range map[string]properties{
		"PEM, issuers first": {"ssl.truststore.type": "PEM", "ssl.truststore.location": file(ca.PEM()), "ssl.keystore.location": file(middle.PEM() + me.PEM() + me.KeyPEM())},
		"inline, encrypted": {"ssl.truststore.certificates": oneLine(ca.PEM()), "ssl.keystore.key": oneLine(encrypted), "ssl.key.password": secret,
			"ssl.keystore.certificate.chain": oneLine(me.PEM() + middle.PEM())},
		"librdkafka":                    {"ssl.ca.location": file(ca.PEM()), "ssl.key.location": file(me.KeyPEM()), "ssl.certificate.location": file(me.PEM() + middle.PEM())},
		"PKCS12":                        {"ssl.truststore.location": trust12, "ssl.truststore.password": secret, "ssl.keystore.location": keys12, "ssl.keystore.password": secret},
		"one PKCS12":                    {"ssl.truststore.location": keys12, "ssl.truststore.password": secret, "ssl.keystore.location": keys12, "ssl.keystore.password": secret},
		"JKS, trust without a password": {"ssl.truststore.location": trustJKS, "ssl.keystore.location": keysJKS, "ssl.keystore.password": secret, "ssl.key.password": secret + "key"},
		"JKS, and a newline after it":   {"ssl.truststore.location": binary(append(jks(ca), '\n'), nil), "ssl.keystore.location": keys12, "ssl.keystore.password": secret},
	} {
		t.Run(name, func(t *testing.T) { expect(t, ping(t, brokers, apply(t, overTLS(p))), "") })
	}
	if ping(t, brokers, apply(t, overTLS(properties{"ssl.ca.pem": ca.PEM()}))) == nil {
		t.Error("the broker let in a client without a certificate")
	}

	for _, tc := range []struct {
		want string
		properties
	}{
		{"ssl.keystore.location: the PKCS12 store can't be read", properties{"ssl.keystore.location": keys12, "ssl.keystore.password": secret + "?"}},
		{"ssl.truststore.location: the JKS store can't be read", properties{"ssl.truststore.location": trustJKS, "ssl.truststore.password": secret + "?"}},
		{"the JKS store can't be read", properties{"ssl.truststore.location": binary(jks(ca)[:len(jks(ca))-5], nil)}},
		{"the JKS store can't be read", properties{"ssl.truststore.location": binary(jks(ca)[:len(jks(ca))/2], nil)}},
		{"is ssl.key.password right", properties{"ssl.keystore.location": keysJKS, "ssl.keystore.password": secret}},
		{"is ssl.key.password right", properties{"ssl.key.pem": encrypted, "ssl.certificate.pem": me.PEM()}},
		{"no certificate for the private key", properties{"ssl.key.pem": me.KeyPEM(), "ssl.certificate.pem": ca.PEM()}},
		{"ssl.certificate.pem: there is no private key", properties{"ssl.certificate.pem": me.PEM()}},
		{"ssl.key.pem is given too", properties{"ssl.keystore.location": keys12, "ssl.key.pem": me.KeyPEM()}},
		{"ssl.ca.location: it is not PEM, PKCS12 or JKS", properties{"ssl.ca.location": file("")}},
		{"ssl.ca.location: it has no certificate", properties{"ssl.ca.location": file(me.KeyPEM())}},
		{`gone" names: no such file`, properties{"ssl.ca.location": t.TempDir() + "/gone"}},
		{"ssl.key.location: read the file that its value names", properties{"ssl.key.location": "-----BEGIN PRIVATE KEY----- " + secret}},
		{"ssl.enabled.protocols: it leaves nothing", properties{"ssl.enabled.protocols": "TLSv1.1"}},
		{"ssl.cipher.suites: it leaves nothing", properties{"ssl.protocol": "TLSv1.2", "ssl.cipher.suites": "TLS_AES_128_GCM_SHA256"}},
		{"ssl.keystore.type: can only be", properties{"ssl.keystore.type": "PKCS11"}},
	} {
		expect(t, new(stream.Config).Apply(overTLS(tc.properties)), tc.want)
	}
}

func TestTheBrokerIsVerified(t *testing.T) {
	ca, stranger := securetest.NewAuthority(), securetest.NewAuthority()
	server := ca.Issue("elsewhere.test").TLS()
	server.MinVersion = tls.VersionTLS13
	brokers, anyHost := broker(t, kfake.TLS(server)), properties{"ssl.endpoint.identification.algorithm": ""}
	for _, trust := range []func(securetest.Identity) properties{
		func(id securetest.Identity) properties { return properties{"ssl.ca.pem": id.PEM()} },
		func(id securetest.Identity) properties {
			return properties{"ssl.ca.location": securetest.File(t, id.PEM())}
		},
	} {
		expect(t, ping(t, brokers, apply(t, overTLS(trust(ca)))), "certificate for 127.0.0.1")
		expect(t, ping(t, brokers, apply(t, overTLS(trust(ca), anyHost))), "")
		expect(t, ping(t, brokers, apply(t, overTLS(trust(stranger), anyHost))), "unknown authority")
		expect(t, ping(t, brokers, apply(t, overTLS(trust(ca), anyHost, properties{"ssl.enabled.protocols": "TLSv1.2,TLSv1.1"}))), "protocol version")
	}
	expect(t, ping(t, brokers, apply(t, overTLS(anyHost))), "unknown authority")
}

func TestStoresAreReadAgain(t *testing.T) {
	var server atomic.Pointer[tls.Config]
	brokers := broker(t, kfake.TLS(&tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return server.Load(), nil }}))
	old, next := securetest.NewAuthority(), securetest.NewAuthority()
	me, renewed := old.Issue("client"), next.Issue("client")
	trust, key, chain := securetest.File(t, old.PEM()), securetest.File(t, me.KeyPEM()), securetest.File(t, me.PEM())
	c := apply(t, overTLS(properties{"ssl.ca.location": trust, "ssl.key.location": key, "ssl.certificate.location": chain}))
	write := func(name, text string) { securetest.Must(0, os.WriteFile(name, []byte(text), 0o600)) }

	server.Store(mutual(old))
	for _, halfway := range []func(){
		func() {},
		func() { write(trust, "") },
		func() { write(trust, next.PEM()+old.PEM()[:200]) },
		func() { securetest.Must(0, os.Remove(trust)) },
		func() { write(key, renewed.KeyPEM()) },
		func() { write(chain, renewed.PEM()[:200]) },
	} {
		halfway()
		expect(t, ping(t, brokers, c), "")
	}
	write(trust, next.PEM())
	write(chain, renewed.PEM())
	expect(t, ping(t, brokers, c), "unknown authority")
	server.Store(mutual(next))
	expect(t, ping(t, brokers, c), "")
}

func TestTLSMeetsWhatTheProgramHasSet(t *testing.T) {
	ca := securetest.NewAuthority()
	trust := overTLS(properties{"ssl.ca.location": securetest.File(t, ca.PEM())})
	c := stream.Config{TLS: ca.Issue("client").TLS()}
	expect(t, c.Apply(trust), "")
	expect(t, ping(t, broker(t, kfake.TLS(mutual(ca))), c), "")
	expect(t, c.Apply(properties{"security.protocol": "PLAINTEXT"}), "")
	expect(t, ping(t, broker(t), c), "")

	c = stream.Config{Client: []kgo.Opt{kgo.Dialer(new(tls.Dialer).DialContext)}}
	expect(t, c.Apply(trust), "the dialer in Config.Client")
}
