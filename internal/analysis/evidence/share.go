package evidence

import (
	"hash/maphash"
	"reflect"
)

// A sharer has objects point to one copy of whatever is equal in them, such as the spec of a Deployment's pods or the
// names of a node's labels. Nothing is lost, but nobody may write to them afterwards.
type sharer struct {
	seed maphash.Seed
	// What has not been met again in two generations is forgotten, so names and ids do not pile up.
	recent, older map[uint64]reflect.Value
}

const generation = 1 << 14

func newSharer() *sharer {
	return &sharer{seed: maphash.MakeSeed(), recent: map[uint64]reflect.Value{}}
}

func (s *sharer) share(item listed) listed {
	if item.err == nil {
		s.walk(reflect.ValueOf(item.object).Elem())
	}
	return item
}

func mix(hash, more uint64) uint64 {
	const prime = 0x9e3779b97f4a7c15
	hash = (hash ^ more) * prime
	return hash ^ hash>>32
}

// walk shares the parts of a value from the bottom up, and returns its hash.
func (s *sharer) walk(v reflect.Value) (hash uint64) {
	switch kind := v.Kind(); {
	case kind == reflect.Struct:
		for i := range v.NumField() {
			hash = mix(hash+1, s.walk(v.Field(i)))
		}
		return hash
	case v.IsZero():
		return 0
	case v.CanInt():
		return uint64(v.Int())
	case v.CanUint():
		return v.Uint()
	case !v.CanSet():
		return 1 // The inside of a time or a quantity is its own.
	case kind == reflect.String:
		hash = maphash.String(s.seed, v.String())
	case kind == reflect.Pointer:
		hash = s.walk(v.Elem())
	case kind == reflect.Slice:
		// Without spare capacity, an append cannot write to what is shared.
		if n := v.Len(); v.Cap() > n {
			exact := reflect.MakeSlice(v.Type(), n, n)
			reflect.Copy(exact, v)
			v.Set(exact)
		}
		for i := range v.Len() {
			hash = mix(hash+1, s.walk(v.Index(i)))
		}
	case kind == reflect.Map:
		hash = s.walkMap(v)
	default:
		return 1
	}
	hash = mix(hash, maphash.Comparable(s.seed, v.Type()))
	s.replace(v, hash)
	return hash
}

func (s *sharer) walkMap(v reflect.Value) (hash uint64) {
	exact := reflect.MakeMapWithSize(v.Type(), v.Len())
	key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
	for entries := v.MapRange(); entries.Next(); {
		key.SetIterKey(entries)
		value.SetIterValue(entries)
		hash += mix(mix(1, s.walk(key)), s.walk(value))
		exact.SetMapIndex(key, value)
	}
	v.Set(exact)
	return hash
}

func (s *sharer) replace(v reflect.Value, hash uint64) {
	known, isRecent := s.recent[hash]
	if !isRecent {
		known = s.older[hash]
	}
	switch {
	case !known.IsValid() || known.Type() != v.Type() || !alike(known, v):
		known, isRecent = reflect.ValueOf(v.Interface()), false // A copy does not keep the whole object alive.
	default:
		v.Set(known)
	}
	if isRecent {
		return
	} else if len(s.recent) >= generation {
		s.recent, s.older = map[uint64]reflect.Value{}, s.recent
	}
	s.recent[hash] = known
}

func alike(a, b reflect.Value) bool {
	if a.Kind() == reflect.String {
		return a.String() == b.String()
	}
	return reflect.DeepEqual(a.Interface(), b.Interface())
}
