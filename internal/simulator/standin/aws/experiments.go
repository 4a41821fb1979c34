package aws

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/shakedown/shakedown/internal/cloud/policy"
)

type experiment struct {
	experimentTemplate
	TemplateID string          `json:"experimentTemplateId"`
	State      experimentState `json:"state"`
}

type experimentState struct {
	Status string `json:"status"`
	Reason string `json:"reason"`
}

func (e *experiment) active() bool {
	return e.State.Status == "initiating" || e.State.Status == "running"
}

func (f *fis) startExperiment(r *http.Request) (fisReply, error) {
	var request struct {
		ClientToken string
		TemplateID  string `json:"experimentTemplateId"`
		Tags        map[string]string
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		return fisReply{}, invalid("%v", err)
	}
	if err := cmp.Or(checkText("clientToken", request.ClientToken, 1, 1024), checkTags(request.Tags)); err != nil {
		return fisReply{}, invalid("%v", err)
	}
	found, err := f.templateFor(r, "fis:StartExperiment", request.TemplateID)
	if err != nil {
		return fisReply{}, err
	}
	asked := askedByNew("fis:StartExperiment", "experiment/*", request.Tags)
	if !f.hasLinkedRole {
		linked := ask("iam:CreateServiceLinkedRole", rolePrefix+"aws-service-role/fis.amazonaws.com/AWSServiceRoleForFIS")
		asked = append(asked, linked.with("iam:AWSServiceName", policy.FISService))
	}
	if err := f.cloud.authorize(roleOf(r), asked...); err != nil {
		return fisReply{}, err
	}
	f.hasLinkedRole = true
	active := 0
	for _, earlier := range f.experiments {
		if earlier.token == request.ClientToken {
			return fisReply{Experiment: earlier}, nil
		} else if earlier.active() {
			active++
		}
	}
	if active >= maxActiveExperiments {
		return fisReply{}, overQuota("The maximum number of active experiments has been reached.")
	}
	e := &experiment{*found.Template, request.TemplateID, experimentState{"initiating", "Experiment is initiating."}}
	f.stamp(&e.experimentTemplate, "EXP", request.ClientToken)
	e.Tags = request.Tags
	if f.experiments = append(f.experiments, e); f.lever.Status == "engaged" {
		e.State = experimentState{"cancelled", "The safety lever is engaged."}
	}
	f.cloud.after(f.cloud.options.Lag, func() { f.run(e) })
	return fisReply{Experiment: e}, nil
}

// run is where a bad role or target shows, long after StartExperiment has succeeded.
func (f *fis) run(e *experiment) {
	if !e.active() {
		return
	}
	if !f.cloud.trustsFIS(e) {
		e.State = experimentState{"failed", "Unable to assume the role " + e.Role + "."}
		return
	}
	e.State = experimentState{"running", "Experiment is running."}
	var longest time.Duration
	for _, name := range slices.Sorted(maps.Keys(e.Actions)) {
		action := e.Actions[name]
		kind := actionKinds[action.ID]
		lasts := parseDuration(action.Parameters[kind.durationParameter])
		arns := e.Targets[action.Targets[kind.targetKey]].ARNs
		err := f.cloud.authorize(e.Role, f.cloud.askedByAction(e, action, arns)...)
		if err == nil {
			err = kind.start(f.cloud, arns, lasts)
		}
		if err != nil {
			e.State = experimentState{"failed", "Experiment halted by failure of action " + name + ": " + err.Error()}
			return
		}
		longest = max(longest, lasts)
	}
	f.cloud.after(f.cloud.scaled(longest)+f.cloud.options.Lag, func() {
		f.end(e, experimentState{"completed", "Experiment completed."})
	})
}

func (f *fis) end(e *experiment, state experimentState) {
	if e.active() {
		e.State = state
		f.cloud.updateConnections()
	}
}

func (f *fis) experimentFor(r *http.Request, action string) (fisReply, error) {
	id := r.PathValue("id")
	e, found := lo.Find(f.experiments, func(e *experiment) bool { return e.ID == id })
	asked := ask(action, fisPrefix+"experiment/"+id).tagged(resourceTag, lo.FromPtr(e).Tags)
	if err := f.cloud.authorize(roleOf(r), asked); err != nil {
		return fisReply{}, err
	} else if !found {
		return fisReply{}, notFound("Experiment", id)
	}
	return fisReply{Experiment: e}, nil
}

func (f *fis) stopExperiment(r *http.Request) (fisReply, error) {
	reply, err := f.experimentFor(r, "fis:StopExperiment")
	if err != nil {
		return reply, err
	}
	e := reply.Experiment
	if !e.active() {
		return reply, invalid("The experiment is %s, and cannot be stopped.", e.State.Status)
	}
	f.end(e, experimentState{"stopping", "Experiment stop requested by user."})
	f.cloud.after(f.cloud.options.Lag, func() { e.State = experimentState{"stopped", "Experiment stopped by user."} })
	return reply, nil
}

func (f *fis) listExperiments(r *http.Request) (reply fisReply, err error) {
	reply.Experiments, reply.NextToken, err = fisPage(f.cloud, r, "fis:ListExperiments", f.experiments)
	return reply, err
}

// inEffect reports whether a running action of a kind has a target, and lists an item in a parameter.
func (f *fis) inEffect(actionID, arn, parameter, item string) bool {
	for _, e := range f.experiments {
		for _, action := range e.Actions {
			if e.State.Status != "running" || action.ID != actionID ||
				!slices.Contains(strings.Split(action.Parameters[parameter], ","), item) ||
				(actionID == policy.ActionThrottle && action.Parameters["service"] != "ec2") {
				continue
			}
			for _, name := range action.Targets {
				if slices.Contains(e.Targets[name].ARNs, arn) {
					return true
				}
			}
		}
	}
	return false
}

type safetyLever struct {
	ID    string          `json:"id"`
	State experimentState `json:"state"`
}

const leverARN = fisPrefix + "safety-lever/default"

func (f *fis) getSafetyLever(r *http.Request) (fisReply, error) {
	return fisReply{Lever: safetyLever{"default", f.lever}},
		f.cloud.authorize(roleOf(r), ask("fis:GetSafetyLever", leverARN))
}

func (f *fis) updateSafetyLever(r *http.Request) (fisReply, error) {
	var wanted safetyLever
	err := json.NewDecoder(r.Body).Decode(&wanted)
	if err != nil || (wanted.State.Status != "engaged" && wanted.State.Status != "disengaged") {
		return fisReply{}, invalid("The status must be engaged or disengaged.")
	} else if err := f.cloud.authorize(roleOf(r), ask("fis:UpdateSafetyLeverState", leverARN)); err != nil {
		return fisReply{}, err
	}
	if f.lever = wanted.State; f.lever.Status == "engaged" {
		for _, e := range f.experiments {
			f.end(e, experimentState{"stopped", "Experiment stopped by the safety lever."})
		}
	}
	return fisReply{Lever: safetyLever{"default", f.lever}}, nil
}
