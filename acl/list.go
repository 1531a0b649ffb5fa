package acl

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
)

// The attributes that hold a file's ACLs.
const (
	accessAttr  = "system.posix_acl_access"
	defaultAttr = "system.posix_acl_default"
)

// The attributes' layout, from linux/posix_acl_xattr.h.
const (
	formatVersion = 2
	headerSize    = 4
	entrySize     = 8
	noID          = ^uint32(0)
)

// A tag says whom an entry is about. The kernel wants them in this order.
type tag uint16

const (
	tagOwner tag = 1 << iota
	tagUser
	tagOwningGroup
	tagGroup
	tagMask
	tagOther
)

// perm is a set of rwx bits.
type perm uint16

const rwx perm = 0o7

type entry struct {
	tag  tag
	perm perm
	id   uint32
}

// masked reports whether the mask limits this entry.
func (e entry) masked() bool { return e.tag&(tagUser|tagOwningGroup|tagGroup) != 0 }

// A list is one ACL. Its methods never change the receiver. Nil is no ACL.
type list []entry

// fromMode returns the ACL that says the same as a mode.
func fromMode(mode uint32) list {
	return list{
		{tagOwner, perm(mode>>6) & rwx, noID},
		{tagOwningGroup, perm(mode>>3) & rwx, noID},
		{tagOther, perm(mode) & rwx, noID},
	}
}

func decode(b []byte) (list, error) {
	le := binary.LittleEndian
	if len(b)%entrySize != headerSize || le.Uint32(b) != formatVersion {
		return nil, errors.New("ACL in an unknown format")
	}
	l := make(list, 0, len(b)/entrySize)
	for e := range slices.Chunk(b[headerSize:], entrySize) {
		l = append(l, entry{tag(le.Uint16(e)), perm(le.Uint16(e[2:])), le.Uint32(e[4:])})
	}
	return l, nil
}

func (l list) encode() []byte {
	le := binary.LittleEndian
	b := le.AppendUint32(make([]byte, 0, headerSize+entrySize*len(l)), formatVersion)
	for _, e := range l {
		b = le.AppendUint32(le.AppendUint16(le.AppendUint16(b, uint16(e.tag)), uint16(e.perm)), e.id)
	}
	return b
}

func (l list) get(t tag, id uint32) (perm, bool) {
	for _, e := range l {
		if e.tag == t && e.id == id {
			return e.perm, true
		}
	}
	return 0, false
}

func (l list) has(t tag, id uint32) bool {
	_, ok := l.get(t, id)
	return ok
}

// base returns the rights of an entry that names nobody.
func (l list) base(t tag) perm {
	p, _ := l.get(t, noID)
	return p
}

func (l list) without(t tag, id uint32) list {
	kept := append(make(list, 0, len(l)+1), l...)
	return slices.DeleteFunc(kept, func(e entry) bool { return e.tag == t && e.id == id })
}

func (l list) with(t tag, id uint32, p perm) list {
	l = append(l.without(t, id), entry{t, p, id})
	slices.SortFunc(l, func(a, b entry) int { return cmp.Or(cmp.Compare(a.tag, b.tag), cmp.Compare(a.id, b.id)) })
	return l
}

// mask returns what the mode shows as its group bits.
func (l list) mask() perm {
	if p, ok := l.get(tagMask, noID); ok {
		return p
	}
	return l.base(tagOwningGroup)
}

// union returns every right that some entry under the mask asks for.
func (l list) union() (p perm) {
	for _, e := range l {
		if e.masked() {
			p |= e.perm
		}
	}
	return p
}

// named reports whether any entry names a user or group.
func (l list) named() bool {
	return slices.ContainsFunc(l, func(e entry) bool { return e.tag == tagUser || e.tag == tagGroup })
}

// effective returns what the entry for uid allows once the mask is applied.
func (l list) effective(uid uint32) perm {
	p, _ := l.get(tagUser, uid)
	return p & l.mask()
}

// clamped cuts each entry down to what the mask lets through, so that the mask
// can then grow without anybody gaining from it.
func (l list) clamped() list {
	mask, out := l.mask(), slices.Clone(l)
	for i, e := range out {
		if e.masked() {
			out[i].perm &= mask
		}
	}
	return out
}
