package images

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/samber/lo"
)

type authFile struct {
	Auths map[string]login `json:"auths"`
}

type login struct {
	Username string `json:"username,omitempty"`
	Password string `json:"password,omitempty"`
	// Auth is the other two, joined by a colon and in base64.
	Auth string `json:"auth,omitempty"`
}

// Registries names those for which a run hands a login to the cluster. Its error is why the auth file is of no use.
func (m Mirror) Registries() ([]string, error) {
	logins, err := m.logins()
	return slices.Sorted(maps.Keys(logins)), err
}

// logins leaves out the registries that the configuration does not name, since the file may be the user's everyday one.
func (m Mirror) logins() (map[string]login, error) {
	if m.AuthFile == "" {
		return nil, nil
	}
	named := []string{m.Linux, m.Windows, m.Pause, m.Busybox}
	if source, inRegistry := strings.CutPrefix(m.DiskSource, scheme); inRegistry {
		named = append(named, source)
	}
	registries := lo.Uniq(lo.Map(lo.Compact(named), func(image string, _ int) string { return registryOf(image) }))
	logins, err := readLogins(m.AuthFile, registries)
	if err != nil {
		return nil, fmt.Errorf("images.authFile %s: %w", m.AuthFile, err)
	}
	return logins, nil
}

// readLogins quotes nothing of the file in its errors.
func readLogins(path string, registries []string) (map[string]login, error) {
	if len(registries) == 0 {
		return nil, errors.New("the configuration names no image for which it could be used")
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	var file authFile
	if json.Unmarshal(content, &file) != nil {
		return nil, errors.New("it is not JSON in the format of Docker's config.json")
	}
	logins := map[string]login{}
	for _, address := range slices.Sorted(maps.Keys(file.Auths)) {
		host, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(address, "https://"), "http://"), "/")
		registry, found := canonical(host), file.Auths[address]
		if !slices.Contains(registries, registry) {
			continue
		}
		if joined, err := base64.StdEncoding.DecodeString(found.Auth); err == nil && len(joined) > 0 {
			found.Username, found.Password, _ = strings.Cut(string(joined), ":")
		}
		if found.Username == "" || found.Password == "" {
			return nil, fmt.Errorf("its entry for %s lacks a user or a password, as when a credential helper keeps them",
				registry)
		}
		if other, twice := logins[registry]; twice && (other.Username != found.Username || other.Password != found.Password) {
			return nil, fmt.Errorf("it has two logins for %s, and a run uses one for each registry", registry)
		}
		logins[registry] = found
	}
	if len(logins) == 0 {
		return nil, errors.New("it has no login for " + strings.Join(registries, " or "))
	}
	return logins, nil
}
