package sandbox

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"text/template"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/shakedown/shakedown/internal/kube"
	"github.com/shakedown/shakedown/internal/kube/ovn"
	"github.com/shakedown/shakedown/internal/process"
	"github.com/shakedown/shakedown/internal/simulator/standin/kubeovn"
	"github.com/shakedown/shakedown/internal/simulator/upstream"
	"github.com/shakedown/shakedown/internal/text"
)

//go:embed kubeovn.yaml.tmpl
var kubeOVNTemplate string

// The controller exits unless it can make a file in this folder, and has no setting for it.
const kubeOVNLogs = "/var/log/kube-ovn"

const ovsdbServer upstream.Program = "ovsdb-server"

// KubeOVN is the real kube-ovn-controller, with what it needs of this machine.
type KubeOVN struct {
	Controller, Version string
	// Northbound and Southbound are the schemas of OVN's databases.
	Northbound, Southbound string
	Server, Tool           string
}

var kubeOVNBanner = regexp.MustCompile(`Kube-OVN:\s+Version:\s+(v\d[\w.-]*)`)

// findKubeOVN names all that is missing at once. It returns nil if no controller is given.
func findKubeOVN(ctx context.Context, path, logs string) (*KubeOVN, error) {
	if path == "" {
		return nil, nil
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	folder := filepath.Dir(path)
	k := &KubeOVN{
		Controller: path, Server: findSystemProgram(string(ovsdbServer)), Tool: findSystemProgram("ovsdb-tool"),
		Northbound: filepath.Join(folder, "ovn-nb.ovsschema"), Southbound: filepath.Join(folder, "ovn-sb.ovsschema"),
	}
	if err := k.identify(ctx); err != nil {
		return nil, err
	}
	var lacks string
	if k.Server == "" || k.Tool == "" {
		lacks += "\n  ovsdb-server and ovsdb-tool on the PATH; Debian has them in openvswitch-common"
	}
	if sizeOf(k.Northbound) == 0 || sizeOf(k.Southbound) == 0 {
		lacks += "\n  ovn-nb.ovsschema and ovn-sb.ovsschema in " + folder +
			"; copy them from /usr/share/ovn in the controller's image"
	}
	if unix.Access(logs, unix.W_OK|unix.X_OK) != nil {
		lacks += "\n  a folder " + logs + ` in which it may write: sudo install -d -o "$(id -u)" ` + logs
	}
	if lacks != "" {
		return nil, fmt.Errorf("program %s needs:%s", ovn.Controller, lacks)
	}
	return k, nil
}

// findSystemProgram also looks where Debian puts servers, which is not on a user's PATH.
func findSystemProgram(name string) string {
	path, err := exec.LookPath(name)
	if err != nil {
		path, _ = exec.LookPath("/usr/sbin/" + name)
	}
	return path
}

// identify reads the version from the program's help, which it prints before it does anything else.
func (k *KubeOVN) identify(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	help := exec.CommandContext(ctx, k.Controller, "--help")
	help.Args[0], help.Env, help.WaitDelay = ovn.Controller, []string{}, time.Second
	said, err := help.CombinedOutput()
	if !bytes.Contains(said, []byte("--ovn-nb-addr")) {
		return fmt.Errorf("program %s: %s does not answer --help as kube-ovn's controller does: %s", ovn.Controller,
			k.Controller, cmp.Or(text.OneLine(string(said), 200), cmp.Or(err, errors.New("it says nothing")).Error()))
	}
	k.Version = "custom"
	if banner := kubeOVNBanner.FindSubmatch(said); banner != nil {
		k.Version = string(banner[1])
	}
	return nil
}

// standIns names what is not real of kube-ovn.
func (k *KubeOVN) standIns() []string {
	if k == nil {
		return []string{"kube-ovn"}
	}
	return []string{ovn.Daemon, "OVN (all but its databases)"}
}

// manifests are the stand-in's, less what the real controller makes itself or replaces.
func (k *KubeOVN) manifests() (manifests, error) {
	shared, err := kube.DecodeManifests(kubeovn.Manifests)
	if k == nil || err != nil {
		return shared, err
	}
	var rendered bytes.Buffer
	err = template.Must(template.New("").Parse(kubeOVNTemplate)).Execute(&rendered, struct {
		Version string
		Kinds   map[string]string
	}{k.Version, kubeOVNKinds})
	own, decodeErr := kube.DecodeManifests(rendered.Bytes())
	return append(own, slices.DeleteFunc(shared, func(object *unstructured.Unstructured) bool {
		return object.GetKind() == "Subnet" || object.GetKind() == "Deployment"
	})...), errors.Join(err, decodeErr)
}

// kubeOVNKinds has the plural of each further kind for whose list the controller waits.
var kubeOVNKinds = map[string]string{
	"IPPool": "ippools", "IptablesDnatRule": "iptables-dnat-rules", "IptablesEIP": "iptables-eips",
	"IptablesFIPRule": "iptables-fip-rules", "IptablesSnatRule": "iptables-snat-rules", "OvnDnatRule": "ovn-dnat-rules",
	"OvnEip": "ovn-eips", "OvnFip": "ovn-fips", "OvnSnatRule": "ovn-snat-rules", "ProviderNetwork": "provider-networks",
	"QoSPolicy": "qos-policies", "SecurityGroup": "security-groups", "Vip": "vips", "Vlan": "vlans", "Vpc": "vpcs",
	"VpcEgressGateway": "vpc-egress-gateways", "VpcNatGateway": "vpc-nat-gateways",
}

// startOVNDatabases serves both from one process. Nothing reads them but the controller.
func (s controlPlane) startOVNDatabases(ctx context.Context) (err error) {
	k := s.KubeOVN
	if k == nil || !s.Burst.HasVMStack() {
		return nil
	}
	north, south := s.path("ovn-nb.db"), s.path("ovn-sb.db")
	for _, args := range [][]string{
		{"create", north, k.Northbound},
		{"create", south, k.Southbound},
		// ovn-northd would make this row.
		{"transact", north, `["OVN_Northbound", {"op": "insert", "table": "NB_Global", "row": {}}]`},
	} {
		if said, err := exec.CommandContext(ctx, k.Tool, args...).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, text.OneLine(string(said), 400))
		}
	}
	if s.ovsdbPort, err = s.reserved.Reserve(); err != nil {
		return err
	}
	if _, err := s.start(component{program: ovsdbServer, path: k.Server, args: []string{
		fmt.Sprintf("--remote=ptcp:%d:127.0.0.1", s.ovsdbPort), "--unixctl=none", "--verbose=syslog:off", north, south,
	}}); err != nil {
		return err
	}
	return probe(ctx, func(ctx context.Context) error {
		connection, err := new(net.Dialer).DialContext(ctx, "tcp", process.Loopback(s.ovsdbPort))
		if err != nil {
			return err
		}
		return connection.Close()
	})
}

func (r *controllerRuntime) connectKubeOVN(c *component, pod *corev1.Pod, kubeconfig string, port int) string {
	databases := "tcp:" + process.Loopback(r.sandbox.ovsdbPort)
	c.path, c.name = r.sandbox.KubeOVN.Controller, ovn.Controller
	c.args = append(c.args, "--kubeconfig="+kubeconfig, "--pprof-port="+strconv.Itoa(port),
		"--ovn-nb-addr="+databases, "--ovn-sb-addr="+databases)
	// One of its clients ignores --kubeconfig. Without the last two it listens on every interface.
	c.env = append(c.env, "KUBECONFIG="+kubeconfig, "POD_NAME="+pod.Name, "KUBE_NAMESPACE="+pod.Namespace,
		"ENABLE_BIND_LOCAL_IP=true", "POD_IPS=127.0.0.1")
	return "http://" + process.Loopback(port) + "/readyz"
}
