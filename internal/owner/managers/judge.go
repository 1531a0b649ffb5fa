package managers

import (
	"cmp"
	"errors"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"agentuser/internal/model/exposure"
	"agentuser/internal/sys/safepath"
)

// Why a setting is left out.
var (
	errCredential = errors.New("it is a credential, or may hold one")
	errUnknown    = errors.New("it is not a setting that is known to be free of credentials")
	errProxy      = errors.New("a sandbox reaches the network through its filter, and needs no proxy")
	errOwnFolder  = errors.New("the agent has a folder of its own for that")
	errNoPath     = errors.New("it names a path that is not in the sandbox; files.read can add it")
	errNoVariable = errors.New("it uses a variable that is not set, or is a credential")
	errAuthority  = errors.New("it would shut out the project's own authority; name a file by its full path instead")
	// errReplaced is not reported, as the sandbox gets the setting in another way.
	errReplaced = errors.New("replaced")
)

// The patterns are compiled on first use, as every start of the program would pay for them.
var (
	reference    = lazyPattern(`\$\{(?:env\.)?([A-Z_][A-Z0-9_]*|user\.home)(?:\?|:?-[^}]*)?\}`)
	loneVariable = lazyPattern(`^\$\{?(?:env\.)?(\w+)\??\}?$`)
	webAddress   = lazyPattern(`https?://[^\s,|"']+`)
	condaToken   = lazyPattern(`/t/[^/]+`)
	bareLogin    = lazyPattern(`(^|[\s,|])[^\s/:@]+:[^\s/@]+@[\w-]+\.[A-Za-z]`)
	homePath     = lazyPattern(`(^|[\s=:,])~/`)
	absolutePath = lazyPattern(`(?:^|[\s=:,]|-[IL])(?://)?(/[\w.][^\s:,"']*)`)
	notText      = lazyPattern(`^(?i:true|false|yes|no|on|off|null|[\d.]{0,7})$`)
)

func lazyPattern(text string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(text) })
}

// matches reports whether one of the globs matches name, in which a slash is like any other character.
func matches(globs, name string) bool {
	return slices.ContainsFunc(strings.Fields(globs), func(glob string) bool {
		matched, _ := path.Match(glob, strings.ReplaceAll(name, "/", " "))
		return matched
	})
}

// plainKey is a key as the tables have it.
func plainKey(key ...string) string {
	return strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(strings.Join(key, ".")))
}

// A source is one file or one variable of a tool's.
type source struct {
	*collector
	tool            *tool
	where, variable string
	// withSecret is set in a table whose password is one of the project's secrets. The user's name there stays.
	withSecret bool
	// onlyTLS is set for a file of the project's, which must not choose what else is read or allowed.
	onlyTLS bool
}

// keep returns a setting's value for the sandbox, or else says why there is none.
func (s source) keep(key []string, value string) (string, bool) {
	value, err := s.judge(key, value)
	if err != nil && !errors.Is(err, errReplaced) {
		s.LeaveOut(s.tool.name, s.describe(key), err)
	}
	return value, err == nil
}

func (s source) describe(key []string) string { return cmp.Or(s.variable, label(key)+" in "+s.where) }

// label names a key, without an address in it, where a token may be.
func label(key []string) string {
	name := strings.Join(key, ".")
	if strings.Contains(name, "//") {
		name = name[strings.LastIndexAny(name, ":.")+1:]
	}
	if len(name) > 100 || strings.Contains(name, "/") || exposure.HoldsSecret(name) {
		return "a setting"
	}
	return name
}

// isSecret reports whether a value is just the variable of one of the project's secrets.
func (s source) isSecret(value string) bool {
	match := loneVariable().FindStringSubmatch(value)
	return match != nil && s.Secrets[match[1]] != nil
}

func (s source) judge(key []string, value string) (string, error) {
	name, plain := strings.Join(key, "."), plainKey(key...)
	s.noteTLS(key, value)
	switch {
	case s.onlyTLS:
		return "", errReplaced
	case exposure.HoldsSecret(name):
		return "", errCredential
	case s.isSecret(value), s.withSecret && strings.HasSuffix(plain, "username") && !exposure.HoldsSecret(value):
		return value, nil
	case s.isCredential(name, plain):
		return "", errCredential
	case matches(proxyKeys, plain):
		return "", errProxy
	case notText().MatchString(value):
		return value, nil
	}
	value, err := s.expand(value)
	switch {
	case err != nil:
		return "", err
	case matches(s.tool.authorities, plain):
		return s.authorities(value)
	case plain == "storedir" && (s.tool.name == "npm" || s.tool.name == "pnpm") && filepath.IsAbs(value):
		s.stores[s.tool.name] = filepath.Clean(value)
		return "", errReplaced
	case filepath.IsAbs(value) && matches(ownKeys, plain) && !safepath.Within(filepath.Clean(value), s.Project.Dir):
		if plain == "prefix" && s.tool.name == "npm" {
			s.npmPrefix = value
		}
		return "", errOwnFolder
	case matches(s.tool.open, plain) && !matches(s.tool.known, plain):
		return "", errUnknown
	}
	return s.text(plain, value)
}

func (s source) isCredential(name, plain string) bool {
	if scope, rest, ok := strings.Cut(name, ":"); ok && strings.HasPrefix(scope, "@") { // such as @auth:registry
		name = rest
	}
	return exposure.IsSecretName(name) || matches("*username "+s.tool.credentials, plain) || strings.HasPrefix(name, "//")
}

// expand fills in what means something else in a sandbox: the home, and the owner's variables.
func (s source) expand(value string) (_ string, err error) {
	value = reference().ReplaceAllStringFunc(value, func(text string) string {
		name := reference().FindStringSubmatch(text)[1]
		switch {
		case name == "HOME" || name == "user.home":
			return s.Dir
		case s.Env[name] != "":
			return text
		case exposure.IsSecretName(name):
			err = errNoVariable
		case s.Getenv(name) != "":
			return s.Getenv(name)
		case !strings.ContainsAny(text, "-?"): // there is no default
			err = errNoVariable
		}
		return text
	})
	return homePath().ReplaceAllString(value, "${1}"+strings.ReplaceAll(s.Dir, "$", "$$")+"/"), err
}

// text judges a value that may have addresses, paths and options in it. A credential is
// known by its key or its form. A short token in an address's path has neither, and is passed on.
func (s source) text(plain, value string) (string, error) {
	var hosts []string
	clean := webAddress().ReplaceAllStringFunc(exposure.WithoutLogins(value), func(address string) string {
		address, _, _ = strings.Cut(address, "?")
		if s.tool.name == "conda" {
			address = condaToken().ReplaceAllString(address, "")
		}
		if u, err := url.Parse(address); err == nil && u.Host != "" {
			hosts = append(hosts, u.Host)
		}
		return address
	})
	isMirror := matches(s.tool.mirrors, plain)
	// An address cannot be parsed if its password has a slash or a space in it.
	loginLeft := bareLogin().MatchString(clean) || len(hosts) != strings.Count(clean, "http://")+strings.Count(clean, "https://")
	holdsSecret := loginLeft || exposure.HoldsSecret(clean) && plain != "gosumdb" // which has a public key
	if isMirror && (clean != value || holdsSecret) {
		s.registries.HadLogin[s.tool.preset] = true
	}
	if holdsSecret {
		return "", errCredential
	}
	if strings.Contains(clean, ".proxyHost=") {
		return "", errProxy
	}
	for _, match := range absolutePath().FindAllStringSubmatch(webAddress().ReplaceAllString(clean, ""), -1) {
		if !s.visible(filepath.Clean(match[1])) {
			return "", errNoPath
		}
	}
	if clean != value {
		s.LeaveOut(s.tool.name, "the login in an address of "+cmp.Or(s.variable, s.where), errCredential)
	}
	if isMirror && !slices.Contains(hosts, "0.0.0.0") { // Maven's own settings block repositories with that one
		s.registries.Hosts[s.tool.preset] = append(s.registries.Hosts[s.tool.preset], hosts...)
	}
	if s.tool.name == "npm" && plain == "registry" {
		s.registries.Npm = clean
	}
	return clean, nil
}
