package login

import (
	"testing"
	"time"

	"agentuser/internal/sys/people"
)

func TestWhichAccountsAreClosed(t *testing.T) {
	now := time.Unix(20000*24*60*60+5, 0)
	for shadow, want := range map[string]string{
		"":                            "",
		"a:$6$x:19000:0:99999:7:::\n": "",
		"a:*:19000:0:99999:7::20001:": "",
		"a:!:19000::::::":             "",
		"a:!!:19000::::::":            "",
		"a:$6$x:19000:0:30:7:::":      "", // its owner can still choose a new password
		"a:*:19000:0:99999:7::20000:": "it has expired",
		"a:$6$x:19000:0:30:7:10::":    "its password expired too long ago",
		"a:!$6$x:19000:0:99999:7:::":  "it is locked",
		"a:!*:19000:0:99999:7:::":     "it is locked",
	} {
		if got := closed(shadow, now, false); got != want {
			t.Errorf("%q: got %q, want %q", shadow, got, want)
		}
	}
	if closed("a:!:19000::::::", now, true) == "" {
		t.Error("without PAM, sshd refuses every account with the mark")
	}
}

func TestSSHDsListsApply(t *testing.T) {
	user := people.User{Name: "dana", UID: 1500, Groups: []uint32{0}}
	for refused, all := range map[bool][]sshdRules{
		false: {
			{}, {"allowusers": {"bob", "d?n*"}}, {"allowusers": {"dana@10.0.0.*"}}, {"denyusers": {"dana@10.0.0.*", "[d]ana"}},
			{"allowgroups": {"ro*"}}, {"denygroups": {"staff"}}, {"permitrootlogin": {"no"}},
		},
		true: {
			{"allowusers": {"bob"}}, {"denyusers": {"d*"}}, {"denyusers": {"dana@*"}, "allowusers": {"dana"}},
			{"allowgroups": {"staff"}}, {"denygroups": {"root"}},
		},
	} {
		for _, rules := range all {
			if reason, err := rules.refusal(t.Context(), user); err != nil || (reason != "") != refused {
				t.Errorf("%v: got %q, %v", rules, reason, err)
			}
		}
	}
}
