package seed

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"agentuser/internal/model/exposure"
	"agentuser/internal/model/netrule"
	"agentuser/internal/model/preset"
)

// plainKeys are those of an MCP server, in any of the agents, that hold no credential.
const plainKeys = `type description timeout trust includeTools excludeTools enabled required enabled_tools disabled_tools
	startup_timeout_sec startup_timeout_ms tool_timeout_sec default_tools_approval_mode tools alwaysLoad`

// A server is one MCP server whose definition is being rewritten for the sandbox.
type server struct {
	*collector
	name string
	// address is the first web address in its definition, or nil.
	address *url.URL
	// env is the table of variables that its definition has.
	env table
	// headers gives the header that its command line puts one of these into.
	headers map[string]string

	// steps are the commands that the owner has yet to type.
	steps []string
	// hasSecret says that it takes a secret, and lacksValue that one is not set yet.
	hasSecret, lacksValue bool
	// refusal says why it cannot be brought in at all.
	refusal error
}

// addServer returns a server's definition without its tokens, or nil if it is left out.
func (c *collector) addServer(name string, value any) table {
	definition, isTable := value.(table)
	if !isTable {
		return nil
	}
	c.servers[name] = true
	s, asked := &server{collector: c, name: name, headers: map[string]string{}}, slices.Contains(c.MCP, name)
	if !asked {
		s.need(c.command("set", "session.mcp", "--add", name))
	}
	kept, dropped := s.rewrite(definition)
	what, why := "the MCP server "+name, s.refusal
	if why == nil && len(s.steps) > 0 {
		why = fmt.Errorf("to bring it in, type: %s", strings.Join(s.steps, "; "))
	}
	if c.leaveOut(what, why); asked && why != nil {
		c.Set.Notices = append(c.Set.Notices, fmt.Sprintf("%s cannot use %s: %v", c.agent.Name, what, why))
	}
	if !asked || s.refusal != nil || s.lacksValue {
		return nil
	}
	for _, key := range dropped {
		c.leaveOut(key+" of "+what, errors.New("it may hold or fetch a credential"))
	}
	return kept
}

func (c *collector) noteUnknownServers() {
	for _, name := range c.MCP {
		if !c.servers[name] {
			c.Set.Notices = append(c.Set.Notices, fmt.Sprintf("none of the owner's agents has the MCP server %s: see those that they have with: %s",
				name, c.command("show")))
		}
	}
}

func (s *server) need(step string) {
	if !slices.Contains(s.steps, step) {
		s.steps = append(s.steps, step)
	}
}

func (s *server) rewrite(definition table) (kept table, dropped []string) {
	s.env, _ = definition["env"].(table)
	args, _ := definition["args"].([]any)
	values := append([]any{definition["url"], definition["httpUrl"]}, args...)
	for _, name := range slices.Sorted(maps.Keys(s.env)) {
		values = append(values, s.env[name])
	}
	for _, value := range values {
		if text, _ := value.(string); s.address == nil {
			s.address = webAddress(s.withSettings(text))
		}
	}
	kept = table{}
	for _, key := range slices.Sorted(maps.Keys(definition)) {
		if value := s.rewriteKey(key, definition[key]); value != nil {
			kept[key] = value
		} else {
			dropped = append(dropped, key)
		}
	}
	command, _ := definition["command"].(string)
	s.needProgram(filepath.Base(command))
	if s.address != nil && !s.hasSecret { // a secret allows its host
		s.needHost(destOf(s.address), "")
	}
	return kept, dropped
}

// rewriteKey returns nil for a key that it does not know, or whose value has the wrong type.
func (s *server) rewriteKey(key string, value any) any {
	switch value := value.(type) {
	case string:
		switch key {
		case "command", "cwd", "url", "httpUrl":
			return s.word(value)
		case "bearer_token_env_var":
			s.supply(value, "Authorization", true)
			return value
		}
	case []any:
		switch key {
		case "args":
			return s.args(value)
		case "env_vars":
			return s.forwarded(value)
		}
	case table:
		switch key {
		case "env":
			return eachText(value, s.variable)
		case "headers", "http_headers":
			return eachText(value, s.header)
		case "env_http_headers":
			return eachText(value, func(header, variable string) string {
				s.supply(variable, header, exposure.IsSecretName(header) || exposure.IsSecretName(variable))
				return variable
			})
		}
	}
	if slices.Contains(strings.Fields(plainKeys), key) {
		return value
	}
	return nil
}

func eachText(values table, rewrite func(name, value string) string) table {
	rewritten := table{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		rewritten[name] = rewrite(name, fmt.Sprint(values[name]))
	}
	return rewritten
}

// forwarded checks the variables that Codex passes on to a server.
func (s *server) forwarded(names []any) []any {
	for _, value := range names {
		if name, _ := value.(string); exposure.IsSecretName(name) || isMisplacedToken(name) {
			s.supply(name, "", true)
		}
	}
	return names
}

func (s *server) needProgram(program string) {
	switch program {
	case "docker", "podman":
		s.refusal = errors.New("it runs in a container, which would have none of the sandbox's secrets and trust")
	case "npx", "bunx", "pnpx":
		s.needRegistry("npm")
	case "uvx", "pipx":
		s.needRegistry("pypi")
	}
}

func (s *server) needRegistry(name string) {
	registry, _ := preset.Lookup(name)
	if hosts := registry.HostsFor(s.Env); len(hosts) > 0 {
		s.needHost(destOf(&url.URL{Scheme: "https", Host: hosts[0]}), "@"+name)
	}
}

// needHost asks for grant, or else for the host itself, if the sandbox cannot reach it.
func (s *server) needHost(dest netrule.Dest, grant string) {
	var rules netrule.Set
	if json.Unmarshal(s.Hosts, &rules) == nil && rules.Decide(dest).Allowed() {
		return
	}
	if rule, ok := dest.Rule(); ok && grant == "" {
		grant = rule.String()
	}
	if grant != "" {
		s.need(s.command("allow", grant))
	}
}

// needFile asks for a path that the server names, if the sandbox lacks it.
func (s *server) needFile(path string) {
	if !filepath.IsAbs(path) || !exists(path) || s.isShown(path) || path == "/tmp" {
		return
	}
	if refusal := exposure.NewJudge(s.Dir, s.Writable).Refusal(path); refusal != "" {
		s.refusal = fmt.Errorf("it needs %s, which %s", path, refusal)
	}
	s.need(s.command("set", "files.read", "--add", path))
}

func webAddress(text string) *url.URL {
	address, err := url.Parse(text)
	if err != nil || address.Hostname() == "" || !slices.Contains([]string{"http", "https", "ws", "wss"}, address.Scheme) {
		return nil
	}
	return address
}

func destOf(address *url.URL) netrule.Dest {
	dest := netrule.Dest{Host: strings.ToLower(address.Hostname()), Port: 443}
	if addr, err := netip.ParseAddr(dest.Host); err == nil && addr.IsLoopback() {
		dest.Host = netrule.Localhost
	}
	if port, err := strconv.ParseUint(address.Port(), 10, 16); err == nil {
		dest.Port = uint16(port)
	} else if !isEncrypted(address) {
		dest.Port = 80
	}
	return dest
}

func isEncrypted(address *url.URL) bool { return address.Scheme == "https" || address.Scheme == "wss" }
