package layer

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"agentuser/internal/model/system"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/safepath"
)

// The fields of passwd and group.
const (
	nameField    = 0
	idField      = 2
	groupField   = 3 // of a user
	membersField = 3 // of a group
	homeField    = 5
	shellField   = 6

	userFields, groupFields = 7, 4
)

// System accounts have ids below firstPerson, and packages take theirs from firstDynamic on.
const (
	firstDynamic = 100
	firstPerson  = 1000
)

// A table holds the fields of each line of passwd, group or one of their shadows.
type table [][]string

func parseTable(text string, fields int) (t table) {
	for line := range strings.Lines(text) {
		if row := strings.Split(strings.TrimSuffix(line, "\n"), ":"); len(row) == fields {
			t = append(t, row)
		}
	}
	return t
}

func (t table) String() string {
	var b strings.Builder
	for _, row := range t {
		b.WriteString(strings.Join(row, ":") + "\n")
	}
	return b.String()
}

// find returns the first row with that value in a field, or nil.
func (t table) find(field int, value string) []string {
	if i := slices.IndexFunc(t, func(row []string) bool { return row[field] == value }); i >= 0 {
		return t[i]
	}
	return nil
}

// id returns the number of an account, if it has one that a layer's files can have.
func (t table) id(name string) (int, bool) {
	row := t.find(nameField, name)
	if row == nil {
		return 0, false
	}
	id, err := strconv.Atoi(row[idField])
	return id, err == nil && id >= 0 && id < system.RangeSize-1
}

// add appends a row unless its name is there. If its id is taken, it gets a free one of a system account's.
func (t table) add(row []string) table {
	if t.find(nameField, row[nameField]) != nil {
		return t
	}
	row = slices.Clone(row)
	for id := firstPerson - 1; t.find(idField, row[idField]) != nil; id-- {
		if id < firstDynamic {
			return t
		}
		row[idField] = strconv.Itoa(id)
	}
	return append(t, row)
}

// accounts are a layer's users and groups.
type accounts struct{ users, groups table }

// seedAccounts returns the sandbox's usual accounts, and the machine's system accounts
// without their descriptions. Nothing in them names a person or another project.
func seedAccounts(m machine, in system.Preparation) accounts {
	a := accounts{parseTable(in.Etc["passwd"], userFields), parseTable(in.Etc["group"], groupFields)}
	if root := a.users.find(nameField, "root"); root != nil {
		root[shellField] = "/bin/bash"
	}
	users := parseTable(m.text("/etc/passwd"), userFields)
	for _, u := range users {
		if isSystems(u) && !isPersons(u) {
			a.users = a.users.add([]string{u[nameField], "x", u[idField], u[groupField], "", u[homeField], u[shellField]})
		}
	}
	for _, g := range parseTable(m.text("/etc/group"), groupFields) {
		if isSystems(g) && !isPersons(users.find(nameField, g[nameField])) {
			members := slices.DeleteFunc(strings.Split(g[membersField], ","), func(name string) bool {
				return name == in.Agent.Name || a.users.find(nameField, name) == nil
			})
			a.groups = a.groups.add([]string{g[nameField], "x", g[idField], strings.Join(members, ",")})
		}
	}
	return a
}

func isSystems(row []string) bool {
	id, err := strconv.Atoi(row[idField])
	name := row[nameField]
	return err == nil && id < firstPerson && !strings.HasPrefix(name, layout.AccountPrefix) && !slices.Contains(layout.ServiceUsers(), name)
}

// isPersons reports whether a user, who may be nil, looks like a person's whatever the id.
func isPersons(user []string) bool {
	return user != nil && safepath.Within(user[homeField], "/home") && strings.HasSuffix(user[shellField], "sh")
}

// An accountFile is one of /etc that lists accounts.
type accountFile struct {
	rows   table
	fields int
	mode   uint32
}

// files returns them by name. Nobody has a password.
func (a accounts) files() map[string]accountFile {
	var shadow, gshadow table
	for _, u := range a.users {
		shadow = append(shadow, []string{u[nameField], "*", "", "", "", "", "", "", ""})
	}
	for _, g := range a.groups {
		gshadow = append(gshadow, []string{g[nameField], "*", "", g[membersField]})
	}
	return map[string]accountFile{
		"passwd": {a.users, userFields, 0o644}, "group": {a.groups, groupFields, 0o644},
		"shadow": {shadow, 9, 0o640}, "gshadow": {gshadow, 4, 0o640},
	}
}

// mergeAccounts adds the seed's accounts to the project's own files, which hide the seed's.
// The machine's newer packages need theirs. It returns the accounts that the sandbox will have.
func (l layer) mergeAccounts(seed accounts, agent system.Account) (accounts, error) {
	rest, err := l.openUpper(system.Rest)
	if err != nil {
		return accounts{}, err
	}
	defer rest.Close()
	merged := accounts{parseTable(rest.text("etc/passwd"), userFields), parseTable(rest.text("etc/group"), groupFields)}
	for _, g := range seed.groups {
		merged.groups = merged.groups.add(g)
	}
	for _, u := range seed.users {
		u = slices.Clone(u)
		if g := seed.groups.find(idField, u[groupField]); g != nil {
			if g = merged.groups.find(nameField, g[nameField]); g != nil {
				u[groupField] = g[idField]
			}
		}
		if old := merged.users.find(nameField, u[nameField]); old != nil && u[nameField] == agent.Name {
			copy(old, u) // its shell follows the owner's
		}
		merged.users = merged.users.add(u)
	}
	files := merged.files()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		file, text := files[name], rest.text("etc/"+name)
		if text == "" {
			continue
		}
		rows := file.rows
		if strings.HasSuffix(name, "shadow") { // the project's passwords stay
			own := parseTable(text, file.fields)
			rows = slices.Concat(own, slices.DeleteFunc(rows, func(row []string) bool { return own.find(nameField, row[nameField]) != nil }))
		}
		if rows.String() != text {
			if err := rest.replace("etc/"+name, []byte(rows.String())); err != nil {
				return accounts{}, err
			}
		}
	}
	return merged, nil
}
