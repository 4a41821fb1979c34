package message

import "slices"

// ReasonDiagnosis marks the Events that a watcher writes. They quote evidence, and are none themselves.
const ReasonDiagnosis = "ShakedownDiagnosis"

// Statement is a fact and where the message states it.
type Statement struct {
	Fact   Fact
	Offset int
}

// Message is what one log line, event or condition says.
type Message struct {
	Statements []Statement
	// About is the object that the text itself names, if any.
	About Ref
}

// Parser keeps buffers between messages. The zero value is ready; it is not for concurrent use.
type Parser struct{ Text }

// Parse reads one message. The result is valid until the next call.
func (p *Parser) Parse(text string) Message { return p.parse(Prose, text) }

func (p *Parser) parse(level Level, text string) Message {
	p.level = level
	if p.present == nil {
		p.present = make([]bool, len(spellings))
	}
	for _, h := range p.hits {
		p.present[h.phrase] = false
	}
	p.text, p.hits, p.statements = text, phrases().scan(text, p.hits[:0]), p.statements[:0]
	if p.anchor = 0; len(p.hits) == 0 {
		return Message{}
	}
	for _, h := range p.hits {
		p.present[h.phrase] = true
	}
	rejections(&p.Text)
	schedulerReasons(&p.Text)
	p.applyRules()
	connections(&p.Text)
	unexplained(&p.Text)
	progress(&p.Text)
	mentions(&p.Text)
	if len(p.statements) == 0 {
		return Message{}
	}
	return Message{Statements: p.statements, About: subject(&p.Text)}
}

var (
	couldNotSchedule = Says("could not schedule pod", "failed to schedule pod")
	launchFailed     = Says("launching nodeclaim,", "launching machine,", "launching node,",
		"failed launching nodeclaim", "LaunchFailed")
	sandboxFailed = Says("FailedCreatePodSandBox", "failed to create pod sandbox", "CreateOVNPortFailed",
		"AcquireAddressFailed")
	provisionerError = Says("ERROR controller.provision", `"level":"ERROR"`)
	provisioner      = Says("controller.provision", `"controller":"provisioner"`)
	// Controllers meet these all day, and their next attempt succeeds.
	routine        = Says("the object has been modified", "not found", "context canceled", "already exists")
	creationFailed = Says("exceeded quota:", "Error creating pod", "Error creating: pods",
		"failed to create virtual machine pod")
	mountFailed = Says("FailedMount")
)

// unexplained keeps a failure whose reason is new to us from passing for good health.
func unexplained(t *Text) {
	if slices.ContainsFunc(t.statements, func(s Statement) bool { return !IsUnstaged(s.Fact) }) {
		return
	}
	switch {
	case t.Quotes(couldNotSchedule), t.Has(provisioner) && !t.Has(routine, launchFailed) && t.Quotes(provisionerError),
		t.Quotes(creationFailed):
		t.State(Unexplained{Planning})
	case t.Quotes(launchFailed):
		t.State(Unexplained{Launching})
	case t.Quotes(sandboxFailed):
		t.State(Unexplained{Networking})
	case t.Quotes(mountFailed):
		t.State(Unexplained{Attaching})
	}
}
