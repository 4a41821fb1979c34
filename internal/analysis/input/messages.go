package input

import (
	"cmp"
	"strings"
	"time"

	"github.com/shakedown/shakedown/internal/analysis/message"
	"github.com/shakedown/shakedown/internal/text"
)

const (
	maxRecord      = 64 << 10
	maxRecordLines = 200
)

// A record is one message, which may have been wrapped over several lines.
type record struct {
	lines       []string // with the break that precedes each
	size        int
	line        int
	about, hint message.Ref
	isEvent     bool
	level       message.Level
	first, last message.Moment
	count       int
}

// messages joins lines into records, and notes what they state.
type messages struct {
	file   string
	log    *message.Log
	parser message.Parser
	source int32
	block  int32

	current   record
	described description
	table     table
	writer    string
	// The previous line's shape tells whether this one continues it in the middle of a word.
	wasFull, endedInSpace        bool
	previousWidth, terminalWidth int

	timed      timeline
	facts      int
	recognised bool
	// found is set for a file that nobody named, in which prose may as well be a README's,
	// unless it begins with a command's error.
	found bool
}

func newMessages(file string, found bool, log *message.Log) *messages {
	block := log.NewBlock()
	return &messages{file: file, found: found, log: log, source: block, block: block}
}

func (m *messages) add(raw []byte, number int) {
	line, full := clean(raw)
	glued := m.wasFull
	m.wasFull = full
	blank := strings.TrimSpace(line) == "" || strings.HasPrefix(line, "```")
	if m.current.count < 0 && (blank || strings.Contains(line, "nodes are available")) {
		m.flush() // What follows is not the rest of a table's row.
	}
	if blank {
		return
	}
	if m.begins(line, number) || len(m.current.lines) == 0 {
		m.current.line, m.current.lines = number, append(m.current.lines, line)
		m.current.first.Line, m.current.last.Line = int32(number), int32(number)
		m.current.first.Source, m.current.last.Source = m.source, m.source
	} else {
		m.current.lines = append(m.current.lines, m.joint(len(raw), line, glued)+line)
	}
	m.previousWidth, m.endedInSpace = len(raw), raw[len(raw)-1] == ' '
	if m.current.size += len(line); m.current.size > maxRecord || len(m.current.lines) == maxRecordLines {
		m.flush()
	}
}

// joint guesses whether a terminal cut the previous line at its width, as opposed to between two words.
func (m *messages) joint(width int, line string, framed bool) string {
	const narrowest, usual, usualWide = 40, 80, 120
	if width == m.previousWidth && width >= narrowest {
		m.terminalWidth = width
	}
	atWidth := m.previousWidth == m.terminalWidth || m.previousWidth == usual || m.previousWidth == usualWide
	if (framed || atWidth && width <= m.previousWidth) && line[0] != ' ' && !m.endedInSpace {
		return string(message.Glue)
	}
	return "\n"
}

// begins reports whether a line starts a record, and if so ends the previous one.
func (m *messages) begins(line string, number int) bool {
	if writer, marks := writerOf(line); marks {
		m.flush()
		m.writer = writer
		return true
	}
	h := parseHeader(line)
	if !h.known {
		words := leadingWords(line)
		if event, ok := parseEventRow(words); ok {
			m.flush()
			m.recognised, m.current.about, m.current.count = true, cmp.Or(event.about, m.described.about), event.count
			m.log.Count++
			if m.current.isEvent, m.current.level = true, event.level; event.age >= 0 {
				m.current.first = message.Moment{Clock: message.Age, Reading: -event.firstAge}
				m.current.last = message.Moment{Clock: message.Age, Reading: -event.age}
			} else {
				m.stamp(h)
			}
			return true
		}
		if listed, ok := m.table.parseRow(words); ok && !h.starts {
			m.flush()
			m.recognised = true
			m.noteRow(listed, line, number)
			m.current.count = -1 // The row has said all that it has to say.
			return true
		}
		if header, ok := parseTableHeader(words); ok {
			m.flush()
			m.recognised, m.block, m.table = true, m.log.NewBlock(), header
			m.current.level = message.Calm
			return true
		}
	}
	if trimmed := strings.TrimSpace(line); h.starts || (line[0] == '{' && trimmed == "{") {
		m.flush()
		m.endDescription()
		m.recognised, m.described, m.table = m.recognised || h.known, description{}, table{}
		if m.current.level = levelOf(line); h.known {
			m.log.Count++
		}
		m.stamp(h)
		return true
	} else if startsReport(line) {
		m.flush()
		m.table = table{}
		return true
	}
	if m.current.last.Clock == message.NoClock && strings.Contains(line, `"time"`) {
		m.stamp(h) // A JSON message that is spread over lines.
	}
	return m.beginsField(line, number)
}

func (m *messages) beginsField(line string, number int) bool {
	previous := m.described
	startsField, startsObject, fact := m.described.read(line, number)
	if startsField {
		m.described, previous = previous, m.described
		if m.flush(); startsObject {
			m.endDescription()
		}
		m.described = previous
		if startsObject {
			m.block = m.log.NewBlock()
		}
		m.current.about = m.described.about
	}
	if m.described.fields >= 3 {
		m.recognised = true
	}
	m.noteState(fact, m.described.about, 0, line, number)
	return startsField
}

func (m *messages) endDescription() {
	if d := m.described; d.statusLine > 0 {
		m.noteRow(row{about: d.about, shown: d.shown}, d.statusText, d.statusLine)
	}
}

func (m *messages) noteRow(listed row, line string, number int) {
	m.noteState(listed.shown, listed.about, listed.age, line, number)
	var fact message.Fact
	switch strings.TrimPrefix(listed.shown.Status, "Init:") {
	case "Running", "Completed", "Succeeded":
		if listed.about.Kind != message.KindMigration {
			fact = message.Passed{Step: message.Starting}
		}
	case "OOMKilled":
		if strings.HasPrefix(listed.about.Name, "karpenter-") {
			fact = message.OutOfMemory{Karpenter: true}
		}
	default:
		for _, statement := range m.parser.Parse(listed.shown.Status).Statements {
			if sign, isSign := statement.Fact.(message.Sign); isSign {
				fact = sign
			}
		}
	}
	m.noteState(fact, listed.about, listed.age, line, number)
}

func (m *messages) stamp(h header) {
	if h.clock == message.NoClock {
		return
	}
	m.current.last.Clock, m.current.last.Reading = h.clock, h.reading
	m.current.first = m.current.last
	m.timed.add(m.current.last)
}

// noteState records what a table or description shows as true now, and for how long it has been.
func (m *messages) noteState(fact message.Fact, about message.Ref, since time.Duration, line string, number int) {
	if fact == nil {
		return
	}
	now := message.Moment{Clock: message.Age, Source: m.source, Line: int32(number)}
	first := now
	first.Reading = -since
	m.note(fact, record{about: about, first: first, last: now, count: 1, line: number}, line, 0)
}

func (m *messages) flush() {
	r := m.current
	m.current = record{lines: r.lines[:0]}
	if len(r.lines) == 0 || r.count < 0 || (r.isEvent && strings.Contains(r.lines[0], message.ReasonDiagnosis)) {
		return
	}
	whole := r.lines[0]
	if len(r.lines) > 1 {
		whole = strings.Join(r.lines, "")
	}
	if r.level == message.Prose && m.described.hasStatus() && !startsReport(whole) {
		r.level = message.Calm // A description is full of settings and past states. Its status speaks for it.
	}
	parsed := m.parser.ParseAt(r.level, whole)
	if m.found && !m.recognised && r.level == message.Prose && len(parsed.Statements) == 1 {
		if _, onlyWords := parsed.Statements[0].Fact.(message.Trouble); onlyWords &&
			(r.line > 1 || !startsReport(whole)) {
			return
		}
	}
	// Rows without a name share one subject, which only some of their messages mention.
	if r.hint = parsed.About; r.about.Name == "" && !r.isEvent {
		r.about = parsed.About
	}
	for _, statement := range parsed.Statements {
		if _, killed := statement.Fact.(message.OutOfMemory); killed && m.described.karpenter {
			statement.Fact = message.OutOfMemory{Karpenter: true}
		}
		if _, unfit := statement.Fact.(message.Unfit); unfit && m.described.karpenter {
			m.note(message.Rejection{Why: message.OwnReplica}, r, whole, statement.Offset)
		}
		m.note(statement.Fact, r, whole, statement.Offset)
	}
}

func (m *messages) note(fact message.Fact, r record, whole string, offset int) {
	if _, isMilestone := fact.(message.Passed); !isMilestone {
		m.facts++
	}
	m.recognised = true
	key := message.Key{Fact: fact, About: r.about}
	if r.about.Name == "" {
		key.Block = m.block
	}
	fresh, quote := m.log.Note(key, r.first, r.last, max(r.count, 1))
	if fresh == nil {
		return
	}
	fresh.Writer = m.writer
	fresh.Hint, fresh.File, fresh.Line = r.hint, m.file,
		r.line+strings.Count(whole[:offset], "\n")+strings.Count(whole[:offset], string(message.Glue))
	if quote {
		fresh.Quote = Excerpt(whole, offset)
	}
}

// Excerpt quotes the part of a message around an offset, on one line and without secrets.
func Excerpt(whole string, offset int) string {
	const before, length = 110, 330
	// Secrets are found in the whole message first, since a cut could hide what marks one.
	if scrubbed := text.Scrub(whole); scrubbed != whole {
		whole, offset = scrubbed, min(len(text.Scrub(whole[:offset])), len(scrubbed))
	}
	start, lead := 0, ""
	if offset > before && len(whole) > length {
		start, lead = offset-before, "…"
		if gap := strings.IndexAny(whole[start:offset], " ,\n"); gap >= 0 {
			start += gap + 1
		}
	}
	part := strings.ReplaceAll(whole[start:min(len(whole), start+2*length)], string(message.Glue), "")
	// JSON's escapes only get in the reader's way.
	part = strings.NewReplacer(`\\\"`, `"`, `\"`, `"`).Replace(part)
	if repeated := strings.Index(part[min(offset-start, len(part)):], `","errorCauses"`); repeated >= 0 {
		part = part[:offset-start+repeated]
	}
	return lead + text.OneLine(strings.ToValidUTF8(part, ""), length)
}

func (m *messages) close() {
	m.flush()
	m.endDescription()
	if latest := m.timed.latest().Time(); latest.After(m.log.Latest) {
		m.log.Latest = latest
	}
	if m.facts == 0 {
		return
	}
	for _, observation := range m.log.All() {
		if observation.Last.Source == m.source {
			observation.Trailing, observation.Silence = m.timed.after(observation.Last)
		}
	}
}
