package workstation

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// The uids of the workstation's people. Each has a group of the same name and
// number, bash, and a 0700 home in /home. Alice may use sudo without a password.
const (
	AliceUID = 1000 + iota
	BobUID
	CarolUID
)

// resetEtc makes the overlays look like a fresh machine, even where the real
// one has agentuser installed.
func resetEtc() error {
	for _, path := range []string{
		"/etc/agentuser", "/etc/ssh/ssh_config.d/agentuser.conf", "/etc/systemd/system/agentuser.service",
		"/etc/systemd/system/agentuser-projects.service",
		"/var/log/agentuser", "/etc/sudoers.d",
	} {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	return errors.Join(
		unix.Sethostname([]byte(hostname)),
		rewrite("/etc/hostname", hostname+"\n", 0o644),
		rewrite("/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n127.0.1.1 "+hostname+"\n", 0o644),
		rewrite("/etc/resolv.conf", "nameserver "+Resolver+"\n", 0o644),
		rewrite("/etc/environment", "", 0o644),
		rewrite("/etc/subuid", "", 0o644),
		rewrite("/etc/subgid", "", 0o644),
		rewrite("/etc/sudoers", "Defaults env_reset, use_pty, secure_path=\""+Path+"\"\n"+
			"root ALL=(ALL:ALL) ALL\nalice ALL=(ALL:ALL) NOPASSWD: ALL\n@includedir /etc/sudoers.d\n", 0o440),
		os.Mkdir("/etc/sudoers.d", 0o750),
	)
}

// addPeople keeps the machine's system accounts, without their passwords, and
// replaces everyone else.
func addPeople() error {
	users, err := systemEntries("/etc/passwd")
	if err != nil {
		return err
	}
	groups, err := systemEntries("/etc/group")
	if err != nil {
		return err
	}
	for i, name := range []string{"alice", "bob", "carol"} {
		uid, home := AliceUID+i, "/home/"+name
		id := strconv.Itoa(uid)
		users = append(users, []string{name, "x", id, id, "", home, "/bin/bash"})
		groups = append(groups, []string{name, "x", id})
		if err := makeHome(home, uid); err != nil {
			return err
		}
	}
	var passwd, shadow, group, gshadow strings.Builder
	for _, u := range users {
		fmt.Fprintln(&passwd, strings.Join(u, ":"))
		fmt.Fprintf(&shadow, "%s:*:20000:0:99999:7:::\n", u[0])
	}
	for _, g := range groups {
		fmt.Fprintf(&group, "%s:x:%s:\n", g[0], g[2])
		fmt.Fprintf(&gshadow, "%s:*::\n", g[0])
	}
	return errors.Join(
		rewrite("/etc/passwd", passwd.String(), 0o644),
		rewrite("/etc/shadow", shadow.String(), 0o600),
		rewrite("/etc/group", group.String(), 0o644),
		rewrite("/etc/gshadow", gshadow.String(), 0o600),
	)
}

func systemEntries(path string) ([][]string, error) {
	const nobody = 65534
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var entries [][]string
	for line := range strings.Lines(string(text)) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), ":")
		if len(fields) < 3 || strings.Contains(fields[0], "agentuser") {
			continue
		}
		if id, err := strconv.Atoi(fields[2]); err == nil && (id < AliceUID || id == nobody) {
			entries = append(entries, fields)
		}
	}
	return entries, nil
}

func makeHome(home string, uid int) error {
	if err := errors.Join(os.MkdirAll(home, 0o700), os.Chmod(home, 0o700), os.Chown(home, uid, uid)); err != nil {
		return err
	}
	for _, name := range []string{".profile", ".bashrc"} {
		text, err := os.ReadFile(filepath.Join("/etc/skel", name))
		if err != nil {
			continue // Not every distribution ships both.
		}
		path := filepath.Join(home, name)
		if err := errors.Join(os.WriteFile(path, text, 0o644), os.Chown(path, uid, uid)); err != nil {
			return err
		}
	}
	return nil
}

// rewrite replaces path itself, which may be a link into /run.
func rewrite(path, text string, mode fs.FileMode) error {
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text), mode)
}
