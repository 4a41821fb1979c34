package aws

import (
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
)

// A query is a request in AWS's form encoding, where list items are numbered from 1.
type query url.Values

func (q query) get(key string) string { return url.Values(q).Get(key) }

func (q query) values(name string) (values []string) {
	for i := 1; ; i++ {
		value, ok := q[name+"."+strconv.Itoa(i)]
		if !ok {
			return values
		}
		values = append(values, value[0])
	}
}

// items splits a list of structures into one query each.
func (q query) items(name string) (items []query) {
	numbered := map[string]query{}
	for key, value := range q {
		rest, inList := strings.CutPrefix(key, name+".")
		if number, field, ok := strings.Cut(rest, "."); inList && ok {
			if numbered[number] == nil {
				numbered[number] = query{}
			}
			numbered[number][field] = value
		}
	}
	for i := 1; numbered[strconv.Itoa(i)] != nil; i++ {
		items = append(items, numbered[strconv.Itoa(i)])
	}
	return items
}

type tag struct {
	Key   string `xml:"key"`
	Value string `xml:"value"`
}

func (q query) tags() (tags []tag) {
	for _, item := range q.items("Tag") {
		tags = append(tags, tag{item.get("Key"), item.get("Value")})
	}
	return tags
}

func (q query) tagsFor(resourceType string) []tag {
	for _, specification := range q.items("TagSpecification") {
		if specification.get("ResourceType") == resourceType {
			return specification.tags()
		}
	}
	return nil
}

// attributes maps the names of filters to a resource's values for them.
type attributes map[string][]string

func (a attributes) withTags(tags []tag) attributes {
	a["tag-key"] = nil
	for _, t := range tags {
		a["tag:"+t.Key] = []string{t.Value}
		a["tag-key"] = append(a["tag-key"], t.Key)
	}
	return a
}

// filter keeps the items that match every filter of the request.
func filter[T any](q query, items []T, attributesOf func(T) attributes) ([]T, error) {
	type criterion struct {
		name     string
		patterns []string
	}
	var filters []criterion
	for _, f := range q.items("Filter") {
		filters = append(filters, criterion{f.get("Name"), f.values("Value")})
	}
	var kept []T
	for _, item := range items {
		known, matches := attributesOf(item), true
		for _, f := range filters {
			have, ok := known[f.name]
			if !ok && !strings.HasPrefix(f.name, "tag:") {
				return nil, badValue("The filter '%s' is invalid", f.name)
			}
			matches = matches && slices.ContainsFunc(f.patterns, func(pattern string) bool {
				return slices.ContainsFunc(have, func(value string) bool { return wildcardMatch(pattern, value) })
			})
		}
		if matches {
			kept = append(kept, item)
		}
	}
	return kept, nil
}

func wildcardMatch(pattern, value string) bool {
	if !strings.ContainsAny(pattern, `*?\`) {
		return pattern == value
	}
	// EC2's wildcards cross slashes and it has no character classes, unlike path.Match.
	pattern = strings.NewReplacer("/", "\x00", "[", `\[`).Replace(pattern)
	matched, _ := path.Match(pattern, strings.ReplaceAll(value, "/", "\x00"))
	return matched
}

// lookUp finds the resources that a request names, or else returns all.
func lookUp[T any](ids []string, find func(id string) (T, error), all []T) ([]T, error) {
	if ids == nil {
		return all, nil
	}
	return lo.MapErr(ids, func(id string, _ int) (T, error) { return find(id) })
}
