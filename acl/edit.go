package acl

import "errors"

// ID is an account's user and primary group.
type ID struct{ UID, GID uint32 }

// Parties are the two accounts in a grant. The agent's group must be its own.
//
// The agent gets the rights that a file's mode gives its owner. Default ACLs also
// name the owner, unless that is root, so that the owner can work on what the
// agent creates.
type Parties struct{ Agent, Owner ID }

func (p Parties) validate() error {
	if p.Agent.UID == 0 || p.Agent.GID == 0 || p.Agent.UID == p.Owner.UID {
		return errors.New("the agent needs a user and a group of its own")
	}
	return nil
}

// Nearly always, an ACL with the agent's entry shows what it was without: drop
// the entry, cut the mask down to what the rest ask for, and drop the ACL if it
// names nobody. Where that would be wrong, the grant adds a note: an entry for
// the agent's group, whose bits are these flags. The note allows nothing, because
// the kernel stops at the user entry of the group's only member. It changes
// atomically with the ACL and follows the file through renames.
const (
	noteKeepMask  perm = 4 // the mask was set by hand, and the grant did not touch it
	noteKeepOwner perm = 2 // the entry that names the owner was already there
	noteKeepList  perm = 1 // this default ACL was already there, though it named nobody
)

// others splits an ACL into what the grant did not add, and the note.
func (p Parties) others(l list) (rest list, note perm) {
	if !l.has(tagUser, p.Agent.UID) {
		return l, 0
	}
	note, _ = l.get(tagGroup, p.Agent.GID)
	rest = l.without(tagUser, p.Agent.UID).without(tagGroup, p.Agent.GID)
	if p.Owner.UID != 0 && note&noteKeepOwner == 0 {
		rest = rest.without(tagUser, p.Owner.UID)
	}
	return rest, note
}

// noteFor returns what must be remembered of an ACL that lacks the agent's entry.
func (p Parties) noteFor(l list) (note perm) {
	if l.has(tagMask, noID) && (!l.named() || l.mask()&^l.union() != 0) {
		note |= noteKeepMask
	}
	if p.Owner.UID != 0 && l.has(tagUser, p.Owner.UID) {
		note |= noteKeepOwner
	}
	return note
}

// admit gives the agent as much of want as it can without anyone else gaining a
// right: the mask never grows by a bit that it holds back from another entry.
func (p Parties) admit(l list, want, note perm) list {
	if !l.has(tagUser, p.Agent.UID) {
		note |= p.noteFor(l)
	} else if l.effective(p.Agent.UID)&want == want {
		return l
	}
	rest, earlier := p.others(l)
	note |= earlier
	mask := l.mask()
	if note&noteKeepMask == 0 {
		if !rest.named() {
			// Revoking leaves the group what it has now, so nothing is lost here.
			l = l.with(tagOwningGroup, noID, l.base(tagOwningGroup)&mask)
			rest = rest.clamped()
		}
		mask |= want &^ rest.union()
	}
	if note != 0 {
		l = l.with(tagGroup, p.Agent.GID, note)
	}
	return l.with(tagUser, p.Agent.UID, want).with(tagMask, noID, mask)
}

// grantAccess returns an access ACL with the grant in it.
func (p Parties) grantAccess(access list) list {
	return p.admit(access, access.base(tagOwner), 0)
}

// grantDefault returns a folder's default ACL with the grant in it. A default ACL
// takes the place of the umask, so a new one gives group and others no more than
// the folder does.
func (p Parties) grantDefault(def, access list) list {
	var note perm
	switch {
	case def == nil:
		def = fromMode(0o700).
			with(tagOwningGroup, noID, access.base(tagOwningGroup)&access.mask()).
			with(tagOther, noID, access.base(tagOther))
	case !def.has(tagMask, noID):
		note = noteKeepList
	}
	def = p.admit(def, rwx, note)
	if p.Owner.UID != 0 && !def.has(tagUser, p.Owner.UID) {
		def = def.with(tagUser, p.Owner.UID, rwx)
	}
	return def
}

// keepAccess is grantAccess for a file that the agent made. It has no earlier
// state to return to, so other entries give way and the agent keeps all it had.
func (p Parties) keepAccess(access list) list {
	want := access.base(tagOwner)
	if l := p.grantAccess(access); l.effective(p.Agent.UID)&want == want {
		return l
	}
	l := p.revokeAccess(access).clamped()
	l = l.with(tagMask, noID, l.union())
	if !l.named() {
		l = l.without(tagMask, noID)
	}
	// What the mask still holds back is nothing, so this grants in full.
	return p.grantAccess(l)
}

// revokeAccess returns an ACL as it was before the grant.
func (p Parties) revokeAccess(l list) list {
	if !l.has(tagUser, p.Agent.UID) {
		return l
	}
	rest, note := p.others(l)
	switch {
	case note&noteKeepMask != 0:
		return rest
	case rest.named():
		return rest.with(tagMask, noID, rest.mask()&rest.union())
	default:
		return rest.clamped().without(tagMask, noID)
	}
}

// revokeDefault is revokeAccess for a default ACL, which may not have existed.
func (p Parties) revokeDefault(def list) list {
	if !def.has(tagUser, p.Agent.UID) {
		return def
	}
	if rest, note := p.others(def); !rest.named() && note&(noteKeepList|noteKeepMask) == 0 {
		return nil
	}
	return p.revokeAccess(def)
}
