package accounts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// sudoersIndex says whom the rules of a sudoers file are for. It reads only the
// list of users that opens each rule; asking sudo itself would cost a process
// for each account. Rules kept in LDAP, and netgroups, are not seen.
type sudoersIndex struct {
	rules   []sudoersRule
	aliases map[string][]string
	visited map[string]bool
}

type sudoersRule struct {
	place string // file:line
	users []string
}

// readSudoers maps each principal that a rule is for (name, #uid, %group,
// %#gid or ALL) to the places of those rules.
func readSudoers(path string) (map[string][]string, error) {
	index := sudoersIndex{aliases: map[string][]string{}, visited: map[string]bool{}}
	if err := index.readFile(path); err != nil {
		return nil, err
	}
	places := map[string][]string{}
	for _, rule := range index.rules {
		for _, principal := range index.expand(rule.users, map[string]bool{}) {
			places[principal] = append(places[principal], rule.place)
		}
	}
	return places, nil
}

func (x *sudoersIndex) readFile(path string) error {
	if x.visited[path] {
		return nil
	}
	x.visited[path] = true
	text, err := readIfPresent(path)
	if err != nil {
		return err
	}
	lines := strings.Split(text, "\n")
	for i := 0; i < len(lines); i++ {
		place, line := fmt.Sprintf("%s:%d", path, i+1), strings.TrimSpace(lines[i])
		for !isSudoersComment(line) && strings.HasSuffix(line, `\`) && i+1 < len(lines) {
			i++
			line = strings.TrimSuffix(line, `\`) + " " + strings.TrimSpace(lines[i])
		}
		if err := x.readLine(filepath.Dir(path), place, line); err != nil {
			return err
		}
	}
	return nil
}

func (x *sudoersIndex) readLine(dir, place, line string) error {
	keyword, rest, _ := strings.Cut(strings.Join(strings.Fields(strings.ReplaceAll(line, `"`, "")), " "), " ")
	included := rest
	if !filepath.IsAbs(included) {
		included = filepath.Join(dir, included)
	}
	switch {
	case keyword == "@include" || keyword == "#include":
		return x.readFile(included)
	case keyword == "@includedir" || keyword == "#includedir":
		return x.readDir(included)
	case keyword == "User_Alias":
		for definition := range strings.SplitSeq(rest, ":") {
			name, users, _ := strings.Cut(definition, "=")
			x.aliases[strings.TrimSpace(name)] = leadingList(users)
		}
	case keyword == "", isSudoersComment(keyword), strings.HasPrefix(keyword, "Defaults"), strings.HasSuffix(keyword, "_Alias"):
	default:
		x.rules = append(x.rules, sudoersRule{place: place, users: leadingList(keyword + " " + rest)})
	}
	return nil
}

func (x *sudoersIndex) readDir(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		// sudo passes over these names, which editors and packages leave behind.
		if name := entry.Name(); !entry.IsDir() && !strings.Contains(name, ".") && !strings.HasSuffix(name, "~") {
			if err := x.readFile(filepath.Join(dir, name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// expand replaces aliases by their members and drops those that a later !name takes out.
func (x *sudoersIndex) expand(users []string, entered map[string]bool) []string {
	var principals []string
	for _, user := range users {
		members, isAlias := x.aliases[user]
		switch {
		case strings.HasPrefix(user, "!"):
			principals = slices.DeleteFunc(principals, func(p string) bool { return p == user[1:] })
		case !isAlias:
			principals = append(principals, user)
		case !entered[user]:
			entered[user] = true
			principals = append(principals, x.expand(members, entered)...)
		}
	}
	return principals
}

// isSudoersComment tells a comment from a rule for a uid, such as "#1000 ALL=ALL".
func isSudoersComment(line string) bool {
	return strings.HasPrefix(line, "#") && (len(line) == 1 || line[1] < '0' || line[1] > '9')
}

// leadingList returns the comma-separated words at the start of text.
func leadingList(text string) []string {
	var list []string
	for item := range strings.SplitSeq(text, ",") {
		words := strings.Fields(item)
		if len(words) > 0 {
			list = append(list, words[0])
		}
		if len(words) != 1 {
			break
		}
	}
	return list
}
