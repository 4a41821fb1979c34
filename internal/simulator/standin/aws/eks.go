package aws

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

const clusterARN = "arn:aws:eks:" + Region + ":" + Account + ":cluster/" + ClusterName

// serveEKS has one cluster, in which Karpenter gets its role by Pod Identity.
func (c *Cloud) serveEKS(w http.ResponseWriter, r *http.Request) {
	const association = "a-0000000000000001"
	name, below, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/clusters/"), "/")
	var action, reply string
	switch below {
	case "":
		action = "eks:DescribeCluster"
		reply = fmt.Sprintf(`{"cluster": {"name": %q, "arn": %q, "status": "ACTIVE", "version": %q, "endpoint": %q,
			"accessConfig": {"authenticationMode": "API"}, "kubernetesNetworkConfig": {"serviceIpv4Cidr": "10.96.0.0/16"}}}`,
			ClusterName, clusterARN, c.options.KubernetesVersion, c.options.ClusterEndpoint)
	case "pod-identity-associations":
		action, reply = "eks:ListPodIdentityAssociations", `{"associations": []}`
		if r.FormValue("serviceAccount") == KarpenterKey {
			reply = fmt.Sprintf(`{"associations": [{"associationId": %q}]}`, association)
		}
	case "pod-identity-associations/" + association:
		action, reply = "eks:DescribePodIdentityAssociation", fmt.Sprintf(`{"association": {"roleArn": %q}}`, KarpenterRole)
	}
	switch {
	case reply == "":
		writeJSONError(w, http.StatusBadRequest, "UnknownOperationException", "the AWS stand-in does not serve this call")
	case !c.admitJSON(w, r, ask(action, strings.TrimSuffix(clusterARN, ClusterName)+name)):
	case name != ClusterName:
		writeJSONError(w, http.StatusNotFound, "ResourceNotFoundException", "No cluster found for name: "+name+".")
	default:
		writeJSON(w, json.RawMessage(reply))
	}
}
