package strict

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"

	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"
)

// Decode reads a file of shakedown's own, which must have a version and no unknown key.
func Decode[File any](content []byte, version int, into *File) error {
	if err := checkOneDocument(content); err != nil {
		return err
	}
	var head struct{ Version int }
	if yaml.Unmarshal(content, &head) == nil && head.Version > version {
		return fmt.Errorf("it has version %d, which needs a newer shakedown", head.Version)
	}
	if mistake := Check(content, reflect.TypeFor[File]()); mistake != nil {
		return fmt.Errorf("line %d: %w", mistake.Line, mistake)
	}
	if head.Version != version {
		return fmt.Errorf("version: it must be %d", version)
	}
	return yaml.UnmarshalStrict(content, into)
}

// checkOneDocument refuses a second document, which would be lost without a word.
func checkOneDocument(content []byte) error {
	documents := yamlv3.NewDecoder(bytes.NewReader(content))
	for count := 0; ; count++ {
		var document yamlv3.Node
		switch err := documents.Decode(&document); {
		case errors.Is(err, io.EOF) && count == 0:
			return errors.New("it is empty")
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case count > 0 && document.Content[0].Tag != "!!null":
			return fmt.Errorf("line %d: a second document starts here, and there must be only one", document.Line)
		}
	}
}
