package aws

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/samber/lo"
)

// FIS's default quotas.
const (
	maxTargetARNs        = 5
	maxActions           = 20
	maxParallelActions   = 10
	maxActiveExperiments = 5
	maxTemplates         = 500
	maxPageSize          = 100
)

// fis is the Fault Injection Service. The cloud's lock guards it.
type fis struct {
	cloud       *Cloud
	templates   []*experimentTemplate
	experiments []*experiment
	lever       experimentState
	// hasLinkedRole is set by the account's first experiment.
	hasLinkedRole bool
}

type experimentTemplate struct {
	ID             string               `json:"id"`
	Description    string               `json:"description"`
	Role           string               `json:"roleArn"`
	StopConditions []stopCondition      `json:"stopConditions"`
	Actions        map[string]fisAction `json:"actions"`
	Targets        map[string]fisTarget `json:"targets"`
	Tags           map[string]string    `json:"tags"`
	Created        int64                `json:"creationTime"`

	token string
}

type stopCondition struct {
	Source string `json:"source"`
}

type fisTarget struct {
	Type      string   `json:"resourceType"`
	Selection string   `json:"selectionMode"`
	ARNs      []string `json:"resourceArns"`
}

type fisAction struct {
	ID         string            `json:"actionId"`
	Parameters map[string]string `json:"parameters,omitempty"`
	Targets    map[string]string `json:"targets"`
}

type fisError struct {
	status        int
	code, message string
}

func (e fisError) Error() string { return e.message }

func invalid(format string, values ...any) error {
	return fisError{http.StatusBadRequest, "ValidationException", fmt.Sprintf(format, values...)}
}

func overQuota(message string) error {
	return fisError{http.StatusPaymentRequired, "ServiceQuotaExceededException", message}
}

func notFound(what, id string) error {
	return fisError{http.StatusNotFound, "ResourceNotFoundException", what + " not found: " + id}
}

// A fisReply has the members of all of FIS's replies.
type fisReply struct {
	Template    *experimentTemplate   `json:"experimentTemplate,omitzero"`
	Templates   []*experimentTemplate `json:"experimentTemplates,omitzero"`
	Experiment  *experiment           `json:"experiment,omitzero"`
	Experiments []*experiment         `json:"experiments,omitzero"`
	Lever       safetyLever           `json:"safetyLever,omitzero"`
	NextToken   string                `json:"nextToken,omitzero"`
}

func (f *fis) routes() *http.ServeMux {
	mux := http.NewServeMux()
	route := func(pattern string, handle func(*http.Request) (fisReply, error)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			// Replies point into the cloud's state, so they are encoded under the lock.
			f.cloud.mu.Lock()
			defer f.cloud.mu.Unlock()
			reply, err := handle(r)
			if refusal, denied := errors.AsType[denial](err); denied {
				err = fisError{http.StatusForbidden, "AccessDeniedException", refusal.Error()}
			}
			if failure, failed := errors.AsType[fisError](err); failed {
				writeJSONError(w, failure.status, failure.code, failure.message)
				return
			}
			writeJSON(w, reply)
		})
	}
	route("POST /experimentTemplates", f.createTemplate)
	route("GET /experimentTemplates", f.listTemplates)
	route("GET /experimentTemplates/{id}", func(r *http.Request) (fisReply, error) {
		return f.templateFor(r, "fis:GetExperimentTemplate", r.PathValue("id"))
	})
	route("DELETE /experimentTemplates/{id}", f.deleteTemplate)
	route("POST /experiments", f.startExperiment)
	route("GET /experiments", f.listExperiments)
	route("GET /experiments/{id}", func(r *http.Request) (fisReply, error) {
		return f.experimentFor(r, "fis:GetExperiment")
	})
	route("DELETE /experiments/{id}", f.stopExperiment)
	route("GET /safetyLevers/default", f.getSafetyLever)
	route("PATCH /safetyLevers/default/state", f.updateSafetyLever)
	return mux
}

func (f *fis) createTemplate(r *http.Request) (fisReply, error) {
	var request struct {
		experimentTemplate
		ClientToken string
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		return fisReply{}, invalid("%v", err)
	}
	template := &request.experimentTemplate
	if err := cmp.Or(template.checkModel(request.ClientToken), template.validate()); err != nil {
		return fisReply{}, err
	} else if err := f.cloud.authorize(roleOf(r), askedByNewTemplate(template)...); err != nil {
		return fisReply{}, err
	}
	for _, earlier := range f.templates {
		if earlier.token == request.ClientToken {
			return fisReply{Template: earlier}, nil
		}
	}
	if len(f.templates) >= maxTemplates {
		return fisReply{}, overQuota("The maximum number of experiment templates has been reached.")
	}
	f.stamp(template, "EXT", request.ClientToken)
	f.templates = append(f.templates, template)
	return fisReply{Template: template}, nil
}

func (f *fis) stamp(t *experimentTemplate, prefix, token string) {
	t.ID, t.token, t.Created = strings.ReplaceAll(f.cloud.newID(prefix), "-", ""), token, now().Unix()
}

func (t *experimentTemplate) validate() error {
	switch {
	case !strings.HasPrefix(t.Role, "arn:") || len(t.StopConditions) == 0 || len(t.Actions) == 0:
		return invalid("An experiment template needs a role, a stop condition and an action.")
	case len(t.Actions) > maxActions:
		return overQuota("The maximum number of actions for an experiment template has been exceeded.")
	// The stand-in has no startAfter, so all actions run at once.
	case len(t.Actions) > maxParallelActions:
		return overQuota("The maximum number of parallel actions for an experiment has been exceeded.")
	}
	for name, target := range t.Targets {
		if len(target.ARNs) == 0 || len(target.ARNs) > maxTargetARNs || target.Selection != "ALL" {
			return invalid("Target %s must have from 1 to %d resourceArns. The stand-in selects only ALL of them.", name,
				maxTargetARNs)
		}
	}
	for name, action := range t.Actions {
		kind, known := actionKinds[action.ID]
		if !known {
			return invalid("The actionId %s is not valid.", action.ID)
		}
		if t.Targets[action.Targets[kind.targetKey]].Type != kind.resourceType {
			return invalid("Action %s needs a target %s of type %s.", name, kind.targetKey, kind.resourceType)
		}
		if err := kind.checkParameters(action.Parameters); err != nil {
			return err
		}
	}
	return nil
}

// templateFor asks IAM first. One that does not exist has no tags, and so may be denied.
func (f *fis) templateFor(r *http.Request, action, id string) (fisReply, error) {
	template, found := lo.Find(f.templates, func(t *experimentTemplate) bool { return t.ID == id })
	asked := ask(action, fisPrefix+"experiment-template/"+id).tagged(resourceTag, lo.FromPtr(template).Tags)
	if err := f.cloud.authorize(roleOf(r), asked); err != nil {
		return fisReply{}, err
	} else if !found {
		return fisReply{}, notFound("Experiment template", id)
	}
	return fisReply{Template: template}, nil
}

func (f *fis) deleteTemplate(r *http.Request) (fisReply, error) {
	reply, err := f.templateFor(r, "fis:DeleteExperimentTemplate", r.PathValue("id"))
	f.templates = lo.Without(f.templates, reply.Template)
	return reply, err
}

func (f *fis) listTemplates(r *http.Request) (reply fisReply, err error) {
	reply.Templates, reply.NextToken, err = fisPage(f.cloud, r, "fis:ListExperimentTemplates", f.templates)
	return reply, err
}

func fisPage[T any](c *Cloud, r *http.Request, action string, items []T) (selected []T, nextToken string, err error) {
	size, _ := strconv.Atoi(cmp.Or(r.FormValue("maxResults"), strconv.Itoa(maxPageSize)))
	if size < 1 || size > maxPageSize {
		return nil, "", invalid("maxResults must be from 1 to 100.")
	} else if err := c.authorize(roleOf(r), ask(action, "*")); err != nil {
		return nil, "", err
	}
	if selected, nextToken, err = cutPage(c, items, r.FormValue("nextToken"), size); err != nil {
		err = invalid("The nextToken is not valid.")
	}
	return selected, nextToken, err
}
