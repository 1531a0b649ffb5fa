package monitor

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"agentuser/internal/admin/writes"
	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/keys"
	"agentuser/internal/model/record"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/layout"
)

// attempt is one request, and who must get through with it.
type attempt struct {
	op   string
	ways entrance
	args string
	// about is the project that the handler must be given, if any.
	about string
	may   string
}

// attempts must cover every row of the table, at each of its entrances. The
// project "web" is the owner's, and "own" is the stranger's. See newJudge for the ids.
func attempts() []attempt {
	const (
		all       = "stranger member owner root"
		insiders  = "member owner root"
		managers  = "owner root"
		name      = `"web"`
		field     = `{"project":"web"}`
		orStopped = bySocket | direct
		orOrphans = bySocket | orphaned
	)
	return []attempt{
		{"ping", bySocket, `{}`, "", all},
		{"list", orStopped, `{}`, "", all},
		{"may-provision", bySocket, `{}`, "", all},
		{"locate", bySocket, `"/"`, "", all},
		{"ps", orOrphans, `{}`, "", all},
		{"outdated", bySocket, `{}`, "", all},
		{"add-keys", bySocket, `[]`, "", all},
		{"list-keys", bySocket, `{}`, "", all},
		{"remove-key", bySocket, `"SHA256:x"`, "", all},

		{"log", bySocket, `{}`, "", "root"},
		{"refresh", bySocket, name, "", "root"},
		{"await", bySocket, name, "", "root"},
		{"keys-changed", bySocket, `{}`, "", "root"},
		{"subscribe", bySocket, `{}`, "", "root"},
		{"provision", bySocket, `{}`, "", "root"},
		{"deprovision", bySocket, field, "", "root"},

		// The door is tied to "web", whatever a request says.
		{"known-key", byDoor, `"SHA256:x"`, "", all + " anonymous"},
		{"login", byDoor, field, "web", insiders},
		{"login", byDoor, `{"project":"own"}`, "own", "stranger root"},
		{"login", byDoor, `{"bad_name":"web"}`, "", ""},
		{"login", byDoor, `{"project":"web","fingerprint":"SHA256:member"}`, "web", insiders + " anonymous"},
		{"login", byDoor, `{"project":"web","fingerprint":"SHA256:stranger"}`, "web", insiders},
		{"login", byDoor, `{"project":"web","fingerprint":"SHA256:former"}`, "web", insiders},
		{"start", byDoor, `{}`, "web", insiders},
		{"start", byDoor, `{"project":"own"}`, "web", insiders},
		{"socket", byDoor, `{}`, "web", insiders},

		{"start", bySocket, field, "web", insiders},
		{"start", bySocket, `{"project":"own"}`, "own", "stranger root"},
		{"start", bySocket, `{"project":"absent"}`, "", ""},
		{"start", bySocket, `{}`, "", ""},
		{"attach", bySocket, `{"id":"aa01"}`, "web", insiders},
		{"attach", bySocket, `{"id":"aa02"}`, "web", insiders},
		{"attach", bySocket, `{"id":"aa03"}`, "", ""},
		{"attach", bySocket, `{"id":"*"}`, "", ""},
		{"attach", bySocket, `{"id":"aa01","project":"own"}`, "web", insiders},
		{"stop", orOrphans, name, "web", insiders},
		{"stop", orOrphans, `"aa01"`, "web", insiders},
		{"stop", orOrphans, `"aa03"`, "", ""},
		{"stop-user", orOrphans, field, "web", insiders},
		{"stop-user", orOrphans, `{}`, "", all},
		{"watch", bySocket, field, "web", insiders},
		{"watch", bySocket, `{}`, "", all},
		{"answer", bySocket, `{"id":7}`, "web", managers},
		{"answer", bySocket, `{"id":8}`, "", ""},

		{"list-drafts", bySocket, name, "web", insiders},
		{"draft-names", bySocket, name, "web", insiders},
		{"show-draft", bySocket, field, "web", insiders},
		{"diff-draft", bySocket, field, "web", insiders},
		{"discard-draft", bySocket, field, "web", insiders},
		{"apply-draft", bySocket, field, "web", managers},
		{"list-checkpoints", bySocket, name, "web", insiders},
		{"save-checkpoint", bySocket, name, "web", insiders},
		{"diff-checkpoint", bySocket, field, "web", insiders},
		{"undo", bySocket, field, "web", managers},
		{"accept", bySocket, field, "web", managers},

		{"show", orStopped, name, "web", insiders},
		{"rules", orStopped, name, "web", insiders},
		{"get-policy", orStopped, name, "web", managers},
		{"list-system", orStopped, field, "web", managers},
		{"reset-system", orStopped, field, "web", managers},
		{"put-policy", orStopped, field, "web", managers},
		{"allow", orStopped, field, "web", managers},
		{"allow", orStopped, `{}`, "", ""},
		{"revoke", orStopped, field, "web", managers},
		{"list-secrets", orStopped, name, "web", insiders},
		{"set-secret", orStopped, field, "web", managers},
		{"remove-secret", orStopped, field, "web", managers},
		{"list-owners-secrets", orStopped, `{}`, "", all},
		{"set-owners-secret", orStopped, field, "", all},
		{"remove-owners-secret", orStopped, field, "", all},
		{"share", orStopped, field, "web", managers},
		{"unshare", orStopped, field, "web", managers},

		{"read-log", orStopped, field, "web", insiders},
		{"read-log", orStopped, `{}`, "", all},
		{"read-log", orStopped, `{"project":"removed"}`, "", "root"},
		{"verify-log", orStopped, field, "web", insiders},
		{"verify-log", orStopped, `{}`, "", all},
		{"verify-log", orStopped, `{"project":"removed"}`, "", "root"},
		{"report", orStopped, field, "web", insiders},
		{"report", orStopped, `{"id":"aa01"}`, "", all},
		{"report", orStopped, `{"project":"removed"}`, "", "root"},
		{"recording", orStopped, `"aa01"`, "web", insiders},
		{"recording", orStopped, `"aa03"`, "", "root"},
	}
}

// judge is a monitor whose handlers only say that they were reached.
type judge struct {
	*Server
	web *record.Project
}

// reached is what such a handler answers.
type reached struct{ Op, Project string }

// newJudge also stores what the attempts name. In "web", the session aa01 is
// running and recorded, aa02 has ended, and question 7 is open. The session aa03
// and its recording belong to an earlier project of that name.
func newJudge(t *testing.T) judge {
	s := testServer(t.Context(), t)
	for i, r := range s.table {
		s.table[i].handle = func(c *call) (any, error) {
			if c.project == nil {
				return reached{Op: r.op}, nil
			}
			return reached{r.op, c.project.Name}, nil
		}
	}
	web, own := sharedProject(t, "web"), sharedProject(t, "own")
	own.Owner, own.OwnerUID, own.Users = "carol", strangerUID, nil
	must(t, writes.Save(own))

	const earlierUID = 69999
	for _, dir := range []string{layout.SessionsDir, layout.EndedDir, filepath.Dir(layout.KeeperSocket("web"))} {
		must(t, os.MkdirAll(dir, 0o700))
		t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	}
	for _, session := range []struct {
		dir store.SessionDir
		id  string
		uid uint32
	}{{store.Running, "aa01", web.UID}, {store.Ended, "aa02", web.UID}, {store.Ended, "aa03", earlierUID}} {
		must(t, session.dir.Save(store.Session{SessionInfo: control.SessionInfo{ID: session.id, Project: "web"}, ProjectUID: session.uid, Person: ownerUID}))
		writeFile(t, filepath.Join(layout.RecordingsDir, journal.Of("web", session.uid).String(), session.id+".cast"), "")
	}
	s.watchers.questions["web"] = []job.Question{{ID: 7}}
	s.logTo(journal.Of("removed", earlierUID-1), journal.Entry{Kind: journal.Provision})
	registerKeys(t, map[string]keys.Holder{
		"SHA256:member":   {Name: "bob", UID: memberUID},
		"SHA256:stranger": {Name: "carol", UID: strangerUID},
		"SHA256:former":   {Name: "dave", UID: memberUID}, // whose uid is bob's now
	})
	return judge{s, web}
}

func registerKeys(t *testing.T, holders map[string]keys.Holder) {
	var entries []keys.Entry
	for fingerprint, holder := range holders {
		entries = append(entries, keys.Entry{Key: keys.Key{Fingerprint: fingerprint}, Holder: holder})
	}
	must(t, os.MkdirAll(layout.KeysDir, 0o700))
	must(t, writes.SaveKeys(entries))
	t.Cleanup(func() { must(t, os.RemoveAll(layout.KeysDir)) })
}

func tiedDoor(project string, uid uint32) *door {
	d := &door{keeper: &followed{project: project}}
	d.keeper.uid.Store(uid)
	return d
}

func (j judge) ask(t *testing.T, uid uint32, way entrance, op, args string) (reached, error) {
	var d *door
	if way == byDoor {
		d = tiedDoor("web", j.web.UID)
	}
	return control.Op[json.RawMessage, reached](op).Call(t.Context(), clientOf(j.Server, uid, way, d), json.RawMessage(args))
}

func entrances() map[entrance]string {
	return map[entrance]string{bySocket: "socket", byDoor: "door", direct: "direct", orphaned: "orphaned"}
}

// try makes the attempt as everybody, at each of its entrances.
func (j judge) try(t *testing.T, a attempt) {
	t.Helper()
	callers := map[string]uint32{"stranger": strangerUID, "member": memberUID, "owner": ownerUID, "root": rootUID, "anonymous": nobodyYet}
	for way, wayName := range entrances() {
		for who, uid := range callers {
			if a.ways&way == 0 || who == "anonymous" && way != byDoor {
				continue
			}
			got, err := j.ask(t, uid, way, a.op, a.args)
			want := reached{a.op, a.about}
			if who == "root" && got.Project == "" && slices.Contains([]string{"read-log", "verify-log", "recording", "report"}, a.op) {
				want.Project = "" // root reads these without a record, as the project may be gone
			}
			switch may := slices.Contains(strings.Fields(a.may), who); {
			case may && (err != nil || got != want):
				t.Errorf("%s %s, %s, as %s: got %+v, %v; want %+v", a.op, a.args, wayName, who, got, err, want)
			case !may && err == nil:
				t.Errorf("%s %s, %s, as %s: it was let through", a.op, a.args, wayName, who)
			case errors.Is(err, control.ErrFault):
				t.Errorf("%s %s, %s, as %s: %v", a.op, a.args, wayName, who, err)
			}
		}
	}
}

func TestEveryRowHasAnAttemptAtEachEntrance(t *testing.T) {
	inTable, attempted := map[string]entrance{}, map[string]entrance{}
	for _, r := range testServer(t.Context(), t).table {
		if inTable[r.op]&r.entrances != 0 {
			t.Errorf("%s: an earlier row hides this one", r.op)
		}
		inTable[r.op] |= r.entrances
	}
	for _, a := range attempts() {
		attempted[a.op] |= a.ways
	}
	for op, ways := range inTable {
		if attempted[op] != ways {
			t.Errorf("%s has the entrances %04b, and attempts() says who may at %04b", op, ways, attempted[op])
		}
	}
}

func TestWhoMayMakeEachRequest(t *testing.T) {
	j := newJudge(t)
	for _, a := range attempts() {
		j.try(t, a)
	}
}

func TestNoRequestIsTakenAtAnotherEntrance(t *testing.T) {
	j := newJudge(t)
	for _, a := range attempts() {
		for way, wayName := range entrances() {
			if slices.ContainsFunc(attempts(), func(b attempt) bool { return b.op == a.op && b.ways&way != 0 }) {
				continue
			}
			if _, err := j.ask(t, rootUID, way, a.op, a.args); err == nil || !strings.Contains(err.Error(), "takes no request") {
				t.Errorf("%s, %s: %v", a.op, wayName, err)
			}
		}
	}
}

func TestSelfServiceAdmitsItsGroupAndGivesItNothingElse(t *testing.T) {
	j := newJudge(t)
	for group, may := range map[string]string{"carol": "stranger root", "bob": "member root", "absent": "root"} {
		writeFile(t, layout.Config, "accounts.self_service_group = \""+group+"\"\n")
		for _, a := range attempts() {
			if a.op == "provision" || a.op == "deprovision" {
				a.may = may
			}
			j.try(t, a)
		}
	}
}

func TestADoorLeadsOnlyToTheProjectThatItWasTiedTo(t *testing.T) {
	j := newJudge(t)
	for want, d := range map[string]*door{"not logged in": {}, "made anew": tiedDoor("web", j.web.UID+1000)} {
		for _, op := range []control.Op[control.Launch, reached]{"start", "socket"} {
			_, err := op.Call(t.Context(), clientOf(j.Server, ownerUID, byDoor, d), control.Launch{Project: "web"})
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %q", op, err, want)
			}
		}
	}
}

func TestAStrangerCannotTellWhichIDsExist(t *testing.T) {
	j := newJudge(t)
	for _, c := range []struct{ op, args, real, absent string }{
		{"attach", `{"id":"ID"}`, "aa01", "bb01"},
		{"stop", `"ID"`, "aa01", "bb01"},
		{"recording", `"ID"`, "aa01", "bb01"},
		{"answer", `{"id":ID}`, "7", "8"},
	} {
		refusal := func(id string) string {
			_, err := j.ask(t, strangerUID, bySocket, c.op, strings.Replace(c.args, "ID", id, 1))
			if err == nil {
				t.Fatalf("%s %s was let through", c.op, id)
			}
			return strings.ReplaceAll(err.Error(), id, "ID")
		}
		if one, other := refusal(c.real), refusal(c.absent); one != other {
			t.Errorf("%s: %q for one that exists, and %q for one that does not", c.op, one, other)
		}
	}
}
