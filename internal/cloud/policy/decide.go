package policy

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Request is one question to IAM. A call may raise several.
type Request struct {
	Action, Resource string
	// Principal is set for a trust policy, which has no resources.
	Principal string `json:",omitempty"`
	Context   Keys   `json:",omitempty"`
}

// Decision has the words of IAM's simulator.
type Decision string

// The decisions.
const (
	Allowed      Decision = "allowed"
	ImplicitDeny Decision = "implicitDeny"
	ExplicitDeny Decision = "explicitDeny"
)

// Parse refuses what Decide does not model, since to ignore it would allow too much.
func Parse(encoded []byte) (d Document, err error) {
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&d); err != nil {
		return d, err
	} else if d.Version != version || len(d.Statement) == 0 {
		return d, errors.New("a policy needs the version " + version + " and a statement")
	}
	for _, s := range d.Statement {
		forSomebody := s.Principal.AWS != nil || s.Principal.Service != nil
		if (s.Effect != Allow && s.Effect != Deny) || len(s.Action) == 0 || forSomebody == (s.Resource != nil) {
			return d, fmt.Errorf("statement %q needs an effect, an action, and either a resource or a principal", s.Sid)
		}
		for name := range s.Condition {
			if parseOperator(name).matches == nil {
				return d, fmt.Errorf("the operator %s is not known here", name)
			}
		}
	}
	return d, nil
}

// Decide judges a request by all the policies of its principal.
func Decide(r Request, policies ...Document) Decision {
	decision := ImplicitDeny
	for _, d := range policies {
		for _, s := range d.Statement {
			switch {
			case !s.covers(r):
			case s.Effect == Deny:
				return ExplicitDeny
			default:
				decision = Allowed
			}
		}
	}
	return decision
}

func (s Statement) covers(r Request) bool {
	if !slices.ContainsFunc(s.Action, func(action string) bool {
		return like(strings.ToLower(action), strings.ToLower(r.Action))
	}) {
		return false
	}
	if !slices.ContainsFunc(s.Resource, func(resource string) bool { return like(resource, r.Resource) }) &&
		!slices.Contains(s.Principal.Service, r.Principal) && !slices.Contains(s.Principal.AWS, r.Principal) {
		return false
	}
	for name, keys := range s.Condition {
		for key, wanted := range keys {
			if !parseOperator(name).holds(wanted, r.Context[key]) {
				return false
			}
		}
	}
	return true
}

type operator struct {
	matches         func(wanted, value string) bool
	negated, forAll bool
}

func equal(wanted, value string) bool { return wanted == value }

var comparisons = map[string]func(wanted, value string) bool{
	"StringEquals": equal, "StringNotEquals": equal, "StringLike": like, "StringNotLike": like,
	"ArnEquals": like, "ArnNotEquals": like, "ArnLike": like, "ArnNotLike": like,
}

func parseOperator(name string) operator {
	name, forAll := strings.CutPrefix(name, "ForAllValues:")
	return operator{comparisons[name], strings.Contains(name, "Not"), forAll}
}

// holds follows IAM where a key is absent: that satisfies a negation and ForAllValues, and nothing else.
func (o operator) holds(wanted, values List) bool {
	if len(values) == 0 {
		return o.forAll || o.negated
	}
	if len(values) > 1 && !o.forAll {
		return false
	}
	return !slices.ContainsFunc(values, func(value string) bool {
		return slices.ContainsFunc(wanted, func(one string) bool { return o.matches(one, value) }) == o.negated
	})
}

// patterns saves compiling one at every call.
var patterns sync.Map

func like(pattern, value string) bool {
	if !strings.ContainsAny(pattern, "*?") {
		return pattern == value
	}
	compiled, known := patterns.Load(pattern)
	if !known {
		wild := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(pattern))
		compiled, _ = patterns.LoadOrStore(pattern, regexp.MustCompile("^(?s:"+wild+")$"))
	}
	return compiled.(*regexp.Regexp).MatchString(value)
}
