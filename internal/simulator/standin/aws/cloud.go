// Package aws stands in for the parts of EC2, FIS, IAM, EKS and SQS that Karpenter and the faults call.
// It speaks their wire protocols, so the unmodified SDK clients work against it.
package aws

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/shakedown/shakedown/internal/cloud/ec2type"
)

// What the stand-in's account holds.
const (
	Region      = "us-west-2"
	Account     = "111122223333"
	ClusterName = "shakedown"
	QueueName   = "shakedown-interruptions"
	ImageAMD64  = "ami-0000000000000a064"
	ImageARM64  = "ami-0000000000000a464"
	// DiscoveryTag, with the cluster's name as its value, is on the private subnets and the security group.
	DiscoveryTag = "karpenter.sh/discovery"
)

// Machines is told what becomes of instances. It must not call the cloud back.
type Machines interface {
	// Booted is called for an instance whose kubelet gets as far as registering.
	Booted(instance Instance, canPullImages bool)
	// Connected is called when a booted instance loses or regains its network.
	Connected(instance Instance, connected bool)
	// PoweredOff is called when an instance has stopped, and again when it is terminated.
	PoweredOff(instance Instance, terminated bool)
}

type Options struct {
	// BootDelay is how long a virtual instance stays pending. Metal takes MetalBootDelay.
	BootDelay, MetalBootDelay time.Duration
	// Minute is how long a minute of a spot notice or an experiment lasts.
	// While a notice runs, instances boot on this scale too.
	Minute time.Duration
	// Lag is how long a new instance stays unknown to reads, and how long a change of state or an
	// experiment's start takes.
	Lag time.Duration
	// RealPace gives EC2 its latency and its rate limits, and instances their real time to boot.
	RealPace bool
	// FleetLatency, if set, is how long CreateFleet then takes.
	FleetLatency time.Duration
	// Offers, if set, picks the instance types that the region has.
	Offers func(ec2type.Type) bool
	// FamilyWithoutQuota, if set, is an instance family whose vCPU quota is zero.
	FamilyWithoutQuota string
	KubernetesVersion  string
	ClusterEndpoint    string
	Machines           Machines
	// CallLog, if set, gets a line for each call that is not Karpenter's.
	CallLog io.Writer
	// RightsLog, if set, gets a Ruling in JSON for each question to IAM that is not about Karpenter.
	RightsLog io.Writer
	// Throttled is the share of calls that are refused for their rate, and KarpenterThrottled that of Karpenter's.
	Throttled, KarpenterThrottled float64
}

// Cloud is one region of one account.
type Cloud struct {
	options Options
	queue   queue
	fis     fis
	fisMux  *http.ServeMux

	mu     sync.Mutex
	serial int
	roles  map[string]*role
	dice   *rand.Rand
	// buckets has the tokens of each action.
	buckets map[string]*rate.Limiter
	// rests holds what follows each page that was sent, by its token.
	rests map[string]rest
	vpc
	instances []*Instance
	templates []*launchTemplate
	// noticed holds the live instances that are about to be interrupted.
	noticed map[*Instance]bool
}

// New makes a cloud with three zones and no instances.
func New(options Options) *Cloud {
	c := &Cloud{
		options: options, vpc: newVPC(), noticed: map[*Instance]bool{}, roles: newRoles(), rests: map[string]rest{},
		dice: rand.New(rand.NewPCG(1, 2)), buckets: map[string]*rate.Limiter{},
	}
	c.fis = fis{cloud: c, lever: experimentState{Status: "disengaged"}}
	c.fisMux = c.fis.routes()
	return c
}

// ServeHTTP serves all services on one endpoint, as AWS_ENDPOINT_URL expects.
func (c *Cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	const iamVersion = "2010-05-08"
	operation, isSQS := strings.CutPrefix(r.Header.Get("X-Amz-Target"), "AmazonSQS.")
	c.logCall(r)
	switch {
	case isSQS:
		if c.admitJSON(w, r, ask("sqs:"+operation, "arn:aws:sqs:"+Region+":"+Account+":"+QueueName)) {
			c.queue.serve(w, r, operation)
		}
	case strings.HasPrefix(r.URL.Path, "/clusters/"):
		c.serveEKS(w, r)
	case strings.HasPrefix(r.URL.Path, "/experiment"), strings.HasPrefix(r.URL.Path, "/safetyLevers/"):
		if c.admitJSON(w, r) {
			c.fisMux.ServeHTTP(w, r)
		}
	case r.ParseForm() != nil || r.PostForm.Get("Action") == "":
		writeJSONError(w, http.StatusBadRequest, "UnknownOperationException", "the AWS stand-in does not serve this call")
	default:
		r.PostForm.Set(callerField, roleOf(r))
		if q := query(r.PostForm); q.get("Version") == iamVersion || q.get("Action") == "GetCallerIdentity" {
			c.serveIAM(w, q)
		} else {
			c.serveEC2(w, q)
		}
	}
}

func (c *Cloud) newID(prefix string) string {
	// The ids below this are for what the cloud starts with.
	const reserved = 0x1000
	c.serial++
	return fmt.Sprintf("%s-%017x", prefix, reserved+c.serial)
}

// after changes the cloud later.
func (c *Cloud) after(delay time.Duration, change func()) {
	time.AfterFunc(delay, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		change()
	})
}

func (c *Cloud) scaled(actual time.Duration) time.Duration {
	return time.Duration(actual.Minutes() * float64(c.options.Minute))
}

// logCall writes the caller's role, the method, the path and the quoted body.
func (c *Cloud) logCall(r *http.Request) {
	if c.options.CallLog == nil || roleOf(r) == KarpenterRole {
		return
	}
	body, _ := io.ReadAll(r.Body) // A cut body fails the call itself.
	r.Body = io.NopCloser(bytes.NewReader(body))
	fmt.Fprintf(c.options.CallLog, "%s %s %s %q\n", roleOf(r), r.Method, r.URL.EscapedPath(), body)
}

const xmlType = "text/xml;charset=UTF-8"

func writeXML[Reply any](w http.ResponseWriter, status int, name string, reply Reply) {
	w.Header().Set("Content-Type", xmlType)
	w.WriteHeader(status)
	_ = xml.NewEncoder(w).EncodeElement(reply, xml.StartElement{Name: xml.Name{Local: name + "Response"}})
}

func writeJSON[Reply any](w http.ResponseWriter, reply Reply) {
	w.Header().Set("Content-Type", "application/x-amz-json-1.0")
	_ = json.NewEncoder(w).Encode(reply)
}

func writeJSONError(w http.ResponseWriter, status int, code, message string) {
	w.Header().Set("X-Amzn-Errortype", code)
	w.WriteHeader(status)
	writeJSON(w, map[string]string{"__type": code, "message": message})
}
