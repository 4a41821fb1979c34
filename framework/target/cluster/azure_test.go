package cluster

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/fake"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
)

// hostNoter answers in the place of the network.
type hostNoter struct{ host string }

func (h *hostNoter) Do(request *http.Request) (*http.Response, error) {
	h.host = request.URL.Host
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader("{}")), Request: request}, nil
}

func nodesIn(region string) []corev1.Node {
	var node corev1.Node
	node.Labels = map[string]string{corev1.LabelTopologyRegion: region}
	node.Spec.ProviderID = "azure:///subscriptions/s/resourceGroups/nodes/providers/Microsoft.Compute/virtualMachines/a"
	return []corev1.Node{node}
}

func TestAzureIsCalledInTheCloudOfTheNodesRegion(t *testing.T) {
	// The SDK refuses this value before it makes any call.
	t.Setenv("AZURE_TOKEN_CREDENTIALS", "none")
	g, where := NewWithT(t), Azure{Subscription: "s", NodeResourceGroup: "nodes"}
	for region, wanted := range map[string]struct{ name, host, login string }{
		"westeurope":    {"Azure", "management.azure.com", ""},
		"usgovvirginia": {"Azure Government", "management.usgovcloudapi.net", "https://login.microsoftonline.us/"},
		"usdodeast":     {"Azure Government", "management.usgovcloudapi.net", "https://login.microsoftonline.us/"},
		"chinanorth3":   {"Azure China", "management.chinacloudapi.cn", "https://login.chinacloudapi.cn/"},
	} {
		_, options := azureCloudOf(nodesIn(region))
		network := &hostNoter{}
		options.Transport = network
		azure, err := newAzureProvider(where, &fake.TokenCredential{}, options)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(azure.Machines(t.Context(), "shakedown-")).To(BeEmpty())
		g.Expect(network.host).To(Equal(wanted.host))
		g.Expect(options.Cloud.ActiveDirectoryAuthorityHost).To(Equal(wanted.login))
		g.Expect(new(Cluster).connectAzure(t.Context(), where, nodesIn(region))).
			To(MatchError(HavePrefix("no access to " + wanted.name + ":")))
	}
}
