package policy

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"agentuser/internal/model/job"
	"agentuser/internal/model/netrule"
	"agentuser/internal/model/preset"
	"agentuser/internal/sys/safetext"
)

const lineWidth = 100

// Render writes a new policy file for a project. A key that p leaves out appears
// as a comment with its default, and so goes on following the configuration.
// The tables that omit names appear only if p has a key of theirs.
func Render(project string, p Policy, c Config, omit ...string) ([]byte, error) {
	var b strings.Builder
	fmt.Fprintf(&b, "# What agent-%s may do. Change it with: agentuser edit %[1]s, or agentuser set %[1]s KEY VALUE\n", project)
	b.WriteString("# Network rules, git.push and limits apply at once, the rest to new sessions. A key behind # shows its default.\n")
	defaults, current := c.Defaults.fields(), ""
	for i, f := range p.fields() {
		table, name := splitKey(f.key)
		if slices.Contains(omit, table) && f.get() == nil {
			continue
		}
		if table != current {
			fmt.Fprintf(&b, "\n[%s]", table)
			current = table
		}
		b.WriteString("\n" + commentOut(explain(f.key)))
		if f.get() == nil {
			b.WriteString(commentOut(name + " = " + literalOf(defaults[i])))
		} else {
			b.WriteString(name + " = " + literalOf(f) + "\n")
		}
	}
	data := []byte(b.String())
	if _, err := Parse("the new policy", data); err != nil {
		return nil, err
	}
	return data, nil
}

func explain(key string) string {
	return map[string]string{
		"files.read":           "Shown read-only, at the same paths. ~ is the owner's home.",
		"files.write":          "Shown writable, likewise.",
		"files.hide":           `Inside the project: what the agent must not read, such as ".env".`,
		"files.protect":        "Inside the project: what can run commands on the owner's side. The agent has its own copy of the defaults; the rest is read-only.",
		"files.devices":        `Such as "/dev/kvm" or "/dev/dri/renderD128".`,
		"network.mode":         "none, allowlist, ask (in `agentuser watch`) or public (the internet, but nothing private).",
		"network.allow":        "example.com (ports 80 and 443), *.example.com, example.com:22, localhost:5432, 10.0.0.0/24,\nor a preset: " + strings.Join(preset.Names(), " "),
		"network.read_only":    "Likewise, but for downloads only: nothing can be published or pushed there.",
		"network.deny":         "Exceptions to a preset, a wildcard or the mode.",
		"git.push":             `The branches that a push over HTTPS may create, move or delete, such as "agent/*".`,
		"commands.log":         "true: each program that is started is recorded, with its arguments.",
		"commands.deny":        `Commands to refuse, such as "terraform destroy". This stops mistakes, not a determined program.`,
		"session.linger":       "true: background processes outlive their session.",
		"session.nested":       "true: the agent may create user namespaces, as browsers' sandboxes do.",
		"session.sudo":         "true: sudo works, on the project's own layer over the system folders. apt needs @apt in network.allow.",
		"session.containers":   "true: the project gets a container engine of its own. Pulls need @containers in network.allow.",
		"session.record":       "true: terminal output is kept for `agentuser replay`.",
		"session.checkpoint":   "Before which sessions the project is saved for `agentuser undo`: auto (a terminal or an agent), always or never.",
		"session.path":         "Folders put before the system's PATH. A * in place of a version means the newest.",
		"session.follow_tools": "true: tools that the owner installs later are shown too, and PATH follows the owner's.",
		"session.env":          "Variables. The agent can read them: for keys, use `agentuser secret set`.",
		"session.mcp":          "The names of your own MCP servers that the agents get too.",
		"limits.memory":        `For all of the project's sessions together. Each limit may be "unlimited".`,
		"limits.cpus":          "Processors' worth of time.",
		"limits.processes":     "Threads count too.",
		"limits.disk":          "The agent's home, /tmp, drafts, installs and containers.",
	}[key]
}

func commentOut(text string) string { return "# " + strings.ReplaceAll(text, "\n", "\n# ") + "\n" }

// literalOf writes a field's value as TOML.
func literalOf(f field) string {
	v := f.get()
	_, name := splitKey(f.key)
	switch {
	case v == nil && f.setMember != nil:
		return "{}"
	case v == nil:
		return "[]"
	case number(v) == Unlimited:
		v = "unlimited"
	case name == "memory" || name == "disk":
		v = FormatSize(int64(number(v)))
	}
	return literal(v)
}

// literal writes text, a number, a truth value, a list of texts or a table of texts as TOML.
func literal(v any) string {
	switch v := v.(type) {
	case string:
		return quote(v)
	case netrule.Mode:
		return quote(string(v))
	case job.When:
		return quote(string(v))
	case *bool:
		return strconv.FormatBool(*v)
	case []string:
		quoted := make([]string, len(v))
		for i, item := range v {
			quoted[i] = quote(item)
		}
		return bracket(quoted)
	case map[string]string:
		var pairs []string
		for _, name := range slices.Sorted(maps.Keys(v)) {
			pairs = append(pairs, dotted([]string{name})+" = "+quote(v[name]))
		}
		return "{ " + strings.Join(pairs, ", ") + " }"
	}
	return fmt.Sprint(v)
}

// bracket makes a list of literals: on one line if it is short, else one to a line.
func bracket(literals []string) string {
	if line := "[" + strings.Join(literals, ", ") + "]"; len(line) <= lineWidth-len("protect = ") {
		return line
	}
	return "[\n  " + strings.Join(literals, ",\n  ") + ",\n]"
}

// quote differs from strconv.Quote in using only escapes that TOML has.
func quote(text string) string {
	var b strings.Builder
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			b.WriteString(`\` + string(r))
		case !unicode.IsPrint(r) || !safetext.Visible(r):
			fmt.Fprintf(&b, `\U%08X`, r)
		default:
			b.WriteRune(r)
		}
	}
	return `"` + b.String() + `"`
}

func dotted(key []string) string {
	parts := slices.Clone(key)
	for i, part := range parts {
		if !isBare(part) {
			parts[i] = quote(part)
		}
	}
	return strings.Join(parts, ".")
}

// isBare reports whether TOML takes name as a key without quotes.
func isBare(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '-'
	})
}
