package topics

import (
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"
)

// MaxVersions returns a copy of the request versions that a client may use.
func MaxVersions(client *kgo.Client) *kversion.Versions {
	allowed, _ := client.OptValue(kgo.MaxVersions).(*kversion.Versions)
	if allowed == nil {
		return kversion.Stable()
	}
	var versions kversion.Versions
	allowed.EachMaxKeyVersion(versions.SetMaxKeyVersion)
	return &versions
}
