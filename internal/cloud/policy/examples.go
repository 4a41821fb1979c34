package policy

import "strings"

// Examples has, for each action and resource of a statement, a request that it allows.
// A wildcard becomes a made-up name, so the scope must have a partition, a region and an account.
func (s Statement) Examples(in Scope) (requests []Request) {
	context := Keys{"aws:RequestedRegion": {in.Region}}
	for _, keys := range s.Condition {
		for key, values := range keys {
			context[key] = List{strings.ReplaceAll(values[0], "*", "example")}
		}
	}
	for _, resource := range s.Resource {
		if resource != "*" {
			resource = strings.ReplaceAll(strings.Replace(resource, ":*:", ":"+in.Account+":", 1), "*", "example")
		}
		for _, action := range s.Action {
			requests = append(requests, Request{Action: action, Resource: resource, Context: context})
		}
	}
	return requests
}
