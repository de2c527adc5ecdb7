package secure

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/penstock-go/penstock/internal/props"
)

type oauthProperties struct {
	url, id, secret, scope, extensions props.Value
	connectTimeout, readTimeout        time.Duration
	renewAt                            float64
}

func askOAuth(s *props.Set) oauthProperties {
	p := oauthProperties{
		url:    s.Get("sasl.oauthbearer.token.endpoint.url"),
		id:     s.Get("sasl.oauthbearer.client.credentials.client.id", "sasl.oauthbearer.client.id"),
		secret: s.Get("sasl.oauthbearer.client.credentials.client.secret", "sasl.oauthbearer.client.secret"),
		scope:  s.Get("sasl.oauthbearer.scope"), extensions: s.Get("sasl.oauthbearer.extensions"),
		connectTimeout: 10 * time.Second, readTimeout: 10 * time.Second, renewAt: 0.8,
	}
	s.Get("sasl.login.connect.timeout.ms").Millis(&p.connectTimeout)
	s.Get("sasl.login.read.timeout.ms").Millis(&p.readTimeout)
	if v := s.Get("sasl.login.refresh.window.factor"); v.Given {
		p.renewAt, _ = strconv.ParseFloat(v.Text, 64) // out of range after an error
		if ok := p.renewAt >= 0.5 && p.renewAt <= 1; !ok {
			v.Faultf("%s is not a number from 0.5 to 1", v.Quoted())
		}
	}
	return p
}

func (p oauthProperties) build(jaas *props.Set, log *slog.Logger) sasl.Mechanism {
	extensions := map[string]string{}
	for _, v := range jaas.All("extension_*") {
		extensions[strings.TrimPrefix(v.Name, "extension_")] = v.Text
	}
	for _, v := range p.extensions.List() {
		name, value, ok := strings.Cut(v.Text, "=")
		if extensions[strings.TrimSpace(name)] = strings.TrimSpace(value); !ok {
			v.Faultf("want name=value, with commas between them")
		}
	}
	token := p.tokens(jaas, log)
	return oauth.Oauth(func(ctx context.Context) (oauth.Auth, error) {
		text, err := token(ctx)
		return oauth.Auth{Token: text, Extensions: extensions}, err
	})
}

// tokens returns the function that gives each login its token.
func (p oauthProperties) tokens(jaas *props.Set, log *slog.Logger) func(context.Context) (string, error) {
	grant := clientcredentials.Config{
		TokenURL: p.url.Text, ClientID: cmp.Or(p.id.Text, jaas.Get("clientId").Text), ClientSecret: cmp.Or(p.secret.Text, jaas.Get("clientSecret").Text),
		Scopes: strings.Fields(cmp.Or(p.scope.Text, jaas.Get("scope").Text)),
	}
	// As in Java, the endpoint's own TLS settings are options of the login module.
	encryption := askTLS(jaas).build(nil, log)

	endpoint, err := url.Parse(p.url.Text)
	switch {
	case err == nil && endpoint.Scheme == "file":
		p.url.Text = cmp.Or(endpoint.Path, endpoint.Opaque)
		file := watch([]source{{p.url, true}}, log, func(contents [][]byte) (string, error) {
			if token := strings.TrimSpace(string(contents[0])); token != "" {
				return token, nil
			}
			return "", errors.New("the file is empty")
		})
		return func(context.Context) (string, error) { return file.get(), nil }
	case err != nil || endpoint.Host == "" || endpoint.Scheme != "https" && endpoint.Scheme != "http":
		p.url.Faultf("OAUTHBEARER needs an https, http or file URL here; for tokens from elsewhere, set Config.SASL before Apply")
	case grant.ClientID == "" || grant.ClientSecret == "":
		p.url.Faultf("it needs clientId and clientSecret in sasl.jaas.config, or %s and %s", p.id.Name, p.secret.Name)
	}
	client := func() *http.Client {
		return &http.Client{Timeout: p.connectTimeout + p.readTimeout, Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: p.connectTimeout}).DialContext, TLSClientConfig: encryption.Config(),
			DisableKeepAlives: true, // nothing would close the connection
		}}
	}
	return (&tokenCache{grant: grant, client: client, renewAt: p.renewAt, log: log, turn: make(chan struct{}, 1)}).get
}
