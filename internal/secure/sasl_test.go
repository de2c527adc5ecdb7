package secure_test

import (
	"encoding/base64"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/penstock-go/penstock/internal/secure/securetest"
	"github.com/penstock-go/penstock/stream"
)

func login(mechanism, jaas string) properties {
	return properties{"security.protocol": "SASL_SSL", "sasl.mechanism": mechanism, "sasl.jaas.config": jaas}
}

func TestPasswords(t *testing.T) {
	const password = secret + ` ;"${x}\ a=b `
	ca := securetest.NewAuthority()
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		brokers := broker(t, kfake.TLS(ca.Issue("127.0.0.1").TLS()), kfake.EnableSASL(), kfake.Superuser(mechanism, "ada", password), kfake.Superuser(mechanism, "bo", secret))
		try := func(more properties) error {
			return ping(t, brokers, apply(t, overTLS(more, properties{"ssl.ca.pem": ca.PEM()})))
		}
		expect(t, try(login(mechanism, `org.apache.kafka.common.security.scram.ScramLoginModule required username="ada" password="hunter2 ;\"${x}\\ a=b ";`)), "")
		expect(t, try(login(mechanism, "PlainLoginModule required\n username = bo\n password='hunter2' ;")), "")
		expect(t, try(properties{"security.protocol": "sasl_ssl", "sasl.mechanisms": mechanism, "sasl.username": "bo", "sasl.password": secret}), "")
		if try(login(mechanism, `PlainLoginModule required username=bo password=wrong;`)) == nil {
			t.Errorf("%s: the broker took a wrong password", mechanism)
		}
	}
}

func TestLoginFaults(t *testing.T) {
	for _, tc := range []struct {
		want string
		properties
	}{
		{"security.protocol: it is missing, so sasl.password", properties{"sasl.password": secret}},
		{"sasl.mechanism: it is missing", properties{"security.protocol": "SASL_SSL", "sasl.password": secret}},
		{`"SCRAM" is not one of`, login("SCRAM", "")},
		{"its value is not one of", login("PLAIN sasl.password="+secret, "")},
		{"PLAIN needs a username and a password", login("PLAIN", "")},
		{"sasl.jaas.config: want one entry", login("PLAIN", `PlainLoginModule required username="a" password="hunter2;`)},
		{"sasl.jaas.config: want one entry", login("PLAIN", `PlainLoginModule required username="a" password=a hunter2;`)},
		{`"pasword"; did you mean password?`, login("PLAIN", `PlainLoginModule required username="a" pasword="hunter2";`)},
		{"needs OAuthBearerLoginModule, not PlainLoginModule", login("OAUTHBEARER", `PlainLoginModule required password="hunter2";`)},
		{"token.endpoint.url: OAUTHBEARER needs", login("OAUTHBEARER", `OAuthBearerLoginModule required clientSecret="hunter2";`)},
		{"sasl.mechanism: this way to log in is not built in; set Config.SASL", login("GSSAPI", "")},
	} {
		expect(t, new(stream.Config).Apply(tc.properties), tc.want)
	}
}

func TestIAMGoesThroughConfigSASL(t *testing.T) {
	for _, file := range []string{`
security.protocol = SASL_SSL
sasl.mechanism = AWS_MSK_IAM
sasl.jaas.config = software.amazon.msk.auth.iam.IAMLoginModule required awsProfileName="app";
sasl.client.callback.handler.class = software.amazon.msk.auth.iam.IAMClientCallbackHandler`, `
security.protocol=SASL_SSL
sasl.mechanism=OAUTHBEARER
sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;
sasl.login.callback.handler.class=software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler
sasl.client.callback.handler.class=software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler`} {
		p := securetest.Must(stream.ReadProperties(securetest.File(t, file)))
		expect(t, new(stream.Config).Apply(p), "IAM needs AWS's credentials; set Config.SASL")
		c := stream.Config{SASL: []sasl.Mechanism{plain.Auth{}.AsMechanism()}}
		if expect(t, c.Apply(p), ""); c.TLS == nil || len(c.SASL) != 1 || c.SASL[0].Name() != "PLAIN" {
			t.Errorf("got %+v", c)
		}
	}
}

// greeting returns what a login sends to a broker, with a JWT's claims in its place.
func greeting(t *testing.T, c stream.Config) (string, error) {
	_, sent, err := c.SASL[0].Authenticate(t.Context(), "")
	return regexp.MustCompile(`\w+\.[\w-]+\.`).ReplaceAllStringFunc(string(sent), func(jwt string) string {
		return string(securetest.Must(base64.RawURLEncoding.DecodeString(strings.Split(jwt, ".")[1])))
	}), err
}

func expectGreeting(t *testing.T, c stream.Config, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if sent, err := greeting(t, c); !strings.Contains(sent, part) {
			t.Errorf("sent %q with error %v, want %q", sent, err, part)
		}
	}
}

func TestOAuthSettings(t *testing.T) {
	ca := securetest.NewAuthority()
	server := httptest.NewUnstartedServer(&securetest.Tokens{ID: "app", Secret: secret, Seconds: 600})
	server.TLS = ca.Issue("127.0.0.1").TLS()
	server.StartTLS()
	defer server.Close()
	module := "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required ssl.truststore.location='" + securetest.File(t, ca.PEM()) + "'"
	endpoint := properties{"sasl.oauthbearer.token.endpoint.url": server.URL}

	for _, p := range []properties{
		overTLS(endpoint, properties{"sasl.login.callback.handler.class": "org.apache.kafka.common.security.oauthbearer.secured.OAuthBearerLoginCallbackHandler"},
			login("OAUTHBEARER", module+" clientId='app' scope='kafka' clientSecret='hunter2' extension_logicalCluster='lkc-1' extension_identityPoolId='pool-1';")),
		overTLS(endpoint, login("OAUTHBEARER", module), properties{"sasl.oauthbearer.method": "oidc", "sasl.oauthbearer.client.id": "app", "sasl.oauthbearer.client.secret": secret,
			"sasl.oauthbearer.scope": "kafka", "sasl.oauthbearer.extensions": "logicalCluster=lkc-1,identityPoolId=pool-1"}),
	} {
		expectGreeting(t, apply(t, p), `Bearer {"sub":"app","scope":"kafka"`, "\x01identityPoolId=pool-1\x01logicalCluster=lkc-1\x01")
	}
	_, err := greeting(t, apply(t, overTLS(endpoint, login("OAUTHBEARER", module+" clientId=app clientSecret=hunter22"))))
	expect(t, err, `401 Unauthorized "invalid_client"`)

	file := securetest.File(t, "first\n")
	c := apply(t, overTLS(login("OAUTHBEARER", ""), properties{"sasl.oauthbearer.token.endpoint.url": "file://" + file}))
	for _, step := range [][2]string{{"", "first"}, {"second", "second"}} {
		securetest.Must(0, os.WriteFile(file, []byte(step[0]), 0o600))
		expectGreeting(t, c, "Bearer "+step[1]+"\x01")
	}
}

// The bubble's clock stands still during the requests.
func TestTokensAreRenewedBeforeTheyExpire(t *testing.T) {
	tokens := &securetest.Tokens{ID: "app", Secret: secret, Seconds: 100}
	server := httptest.NewServer(tokens)
	defer server.Close()
	synctest.Test(t, func(t *testing.T) {
		c := apply(t, overTLS(login("OAUTHBEARER", "OAuthBearerLoginModule required clientId=app clientSecret=hunter2;"), properties{"sasl.oauthbearer.token.endpoint.url": server.URL}))
		expectGreeting(t, c, `"jti":"1"`)
		time.Sleep(79 * time.Second)
		expectGreeting(t, c, `"jti":"1"`)
		time.Sleep(2 * time.Second)
		expectGreeting(t, c, `"jti":"2"`)

		tokens.Down.Store(true)
		time.Sleep(90 * time.Second)
		expectGreeting(t, c, `"jti":"2"`)
		time.Sleep(6 * time.Second)
		_, err := greeting(t, c)
		expect(t, err, "503")
		tokens.Down.Store(false)
		expectGreeting(t, c, `"jti":"3"`)
	})
}
