// Package login decides, as sshd would, whether a person's key may still open the gateway.
//
// It cannot run PAM's modules. It makes the checks of pam_unix and pam_nologin
// itself, and reads sshd's own lists of who may log in.
package login

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/pathinfo"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/task"
)

const checkTime = 20 * time.Second

// Handler must be given to child.Main.
func Handler() child.Handler {
	return task.Handler(job.CheckLogin, func(ctx context.Context, _ *task.Call, l job.Login) (none control.None, err error) {
		ctx, cancel := context.WithTimeout(ctx, checkTime)
		defer cancel()
		reason, err := refusal(ctx, l)
		if reason != "" {
			err = hint.Errorf("%w: %s", job.ErrClosedAccount, reason).Next("Ask an administrator.")
		}
		return none, err
	})
}

func refusal(ctx context.Context, l job.Login) (string, error) {
	if l.New && l.User.UID != 0 && (pathinfo.HoldsAny("/etc", "nologin") || pathinfo.HoldsAny("/run", "nologin")) {
		return "the machine takes no logins just now", nil
	}
	if shell := cmp.Or(l.User.Shell, "/bin/sh"); !pathinfo.IsProgram(shell) || slices.Contains([]string{"nologin", "false", "true"}, filepath.Base(shell)) {
		return "it has no shell", nil
	}
	shadow, err := people.Getent(ctx, "shadow", l.User.Name)
	if err != nil {
		return "", err
	}
	rules, err := readSSHD(ctx, l.User)
	if err != nil {
		return "", err
	}
	if reason := closed(shadow, time.Now(), rules.is("usepam", "no")); reason != "" {
		return reason, nil
	}
	return rules.refusal(ctx, l.User)
}

// closed judges a line of the shadow database, which an account on a directory server may lack.
func closed(shadow string, now time.Time, withoutPAM bool) string {
	f := strings.Split(strings.TrimSpace(shadow), ":")
	if len(f) < 8 {
		return ""
	}
	days := func(i int) int64 {
		n, err := strconv.ParseInt(f[i], 10, 32)
		if err != nil {
			return -1
		}
		return n
	}
	today, changed, lifetime, grace, expiry := now.Unix()/(24*60*60), days(2), days(4), days(6), days(7)
	// An account that never had a password has just the marks, and PAM lets its keys in.
	password, marked := strings.CutPrefix(f[1], "!")
	switch {
	case expiry >= 0 && today >= expiry:
		return "it has expired"
	case changed > 0 && lifetime >= 0 && grace >= 0 && today > changed+lifetime+grace:
		return "its password expired too long ago"
	case marked && (withoutPAM || strings.Trim(password, "!") != ""):
		return "it is locked"
	}
	return ""
}
