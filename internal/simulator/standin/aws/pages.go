package aws

import (
	"encoding/xml"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"
)

// A page is the reply to a Describe call.
type page[Item any] struct {
	Set struct {
		XMLName xml.Name // differs from call to call
		Items   []Item   `xml:"item"`
	}
	NextToken string `xml:"nextToken,omitempty"`
}

// describe filters items and cuts out the page that the request asks for.
func describe[T any](
	c *Cloud, q query, name string, items []T, attributesOf func(T) attributes,
) (reply page[T], err error) {
	if items, err = filter(q, items, attributesOf); err == nil {
		size, _ := strconv.Atoi(q.get("MaxResults"))
		reply.Set.Items, reply.NextToken, err = cutPage(c, items, q.get("NextToken"), size)
	}
	reply.Set.XMLName.Local = name
	return reply, err
}

// A rest is a slice of some kind of item. Keeping it, and not an offset, loses no item when the list changes.
type rest any

// cutPage never answers a paged request in one page. AWS may send fewer items than were asked for, even none,
// so here the first page ends halfway at the latest. Without a size, it is the whole list.
func cutPage[T any](c *Cloud, items []T, token string, size int) (selected []T, nextToken string, err error) {
	switch kept, valid := c.rests[token].([]T); {
	case token == "" && size == 0:
		return items, "", nil
	case token == "":
		size = min(size, len(items)/2)
	case !valid:
		return nil, "", refuse("InvalidPaginationToken", "The specified pagination token is not valid")
	case size == 0 || size >= len(kept):
		return kept, "", nil
	default:
		items = kept
	}
	const tokenLasts = 2 * time.Minute
	next := uuid.NewString()
	c.rests[next] = slices.Clone(items[size:])
	c.after(tokenLasts, func() { delete(c.rests, next) })
	return items[:size], next, nil
}
