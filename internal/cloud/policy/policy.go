// Package policy has IAM's policy language, and in it the rights that shakedown needs.
package policy

import (
	"encoding/json"
	"slices"
)

const version = "2012-10-17"

// The effects.
const (
	Allow = "Allow"
	Deny  = "Deny"
)

// Document is a policy of an identity, or with principals a role's trust policy.
type Document struct {
	Version   string
	Statement []Statement
}

type Statement struct {
	Sid       string `json:",omitempty"`
	Effect    string
	Principal Principal `json:",omitzero"`
	Action    List
	Resource  List      `json:",omitempty"`
	Condition Condition `json:",omitempty"`
}

type Principal struct {
	AWS     List `json:",omitempty"`
	Service List `json:",omitempty"`
}

// Condition maps an operator to its keys and their values.
type Condition map[string]Keys

// Keys maps condition keys to values.
type Keys map[string]List

// List is one string or several.
type List []string

func (l *List) UnmarshalJSON(encoded []byte) error {
	var one string
	if json.Unmarshal(encoded, &one) == nil {
		*l = List{one}
		return nil
	}
	return json.Unmarshal(encoded, (*[]string)(l))
}

// Of joins lists of statements.
func Of(statements ...[]Statement) Document { return Document{version, slices.Concat(statements...)} }

// Allowing makes a statement without conditions.
func Allowing(sid string, resources List, actions ...string) Statement {
	return Statement{Sid: sid, Effect: Allow, Action: actions, Resource: resources}
}

// If adds a condition.
func (s Statement) If(operator, key string, values ...string) Statement {
	if s.Condition == nil {
		s.Condition = Condition{}
	}
	if s.Condition[operator] == nil {
		s.Condition[operator] = Keys{}
	}
	s.Condition[operator][key] = values
	return s
}

// JSON is indented, and ends in a line break.
func (d Document) JSON() string {
	encoded, _ := json.MarshalIndent(d, "", "  ") // Strings cannot fail.
	return string(encoded) + "\n"
}
