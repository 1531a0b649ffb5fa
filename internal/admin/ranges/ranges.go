// Package ranges gives projects the ids that sudo and containers run with, from the machine's ledger.
package ranges

import (
	"context"
	"errors"

	"agentuser/accounts"
	"agentuser/internal/model/record"
	"agentuser/internal/model/system"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/task"
)

// Ledger returns the machine's ledger. To hand out single ids, it also needs a First.
func Ledger() accounts.Ledger {
	return accounts.Ledger{Path: layout.Ledger, Block: accounts.Span{First: system.FirstID, Count: system.EndID - system.FirstID}}
}

// Of returns a project's range, or zero if it has never needed one.
func Of(p *record.Project) (system.Range, error) {
	all, err := Ledger().Reservations()
	for _, r := range all {
		if r.Holder == Holder(p) {
			return asRange(r.Span)
		}
	}
	return 0, err
}

// asRange refuses what no release hands out, as the ids decide who a sandbox's root is, and whose processes are ended.
func asRange(ids accounts.Span) (system.Range, error) {
	if ids.Count != system.RangeSize || !Ledger().Block.Contains(ids.First) || (ids.First-system.FirstID)%system.RangeSize != 0 {
		return 0, hint.Errorf("%s is damaged: %s cannot be a project's ids", layout.Ledger, ids).Next("Restore it from a backup.")
	}
	return system.Range(ids.First), nil
}

// Holder is a project as the ledger knows it.
func Holder(p *record.Project) accounts.Allocation {
	return accounts.Allocation{ID: p.UID, Name: p.Account()}
}

// Handler serves system.Reserve.
func Handler() child.Handler { return task.Handler(system.Reserve, reserve) }

func reserve(ctx context.Context, _ *task.Call, name string) (system.Range, error) {
	p, err := store.Load(name)
	if err != nil {
		return 0, err
	}
	ids, err := Ledger().Reserve(ctx, Holder(p), system.RangeSize)
	switch {
	case errors.Is(err, accounts.ErrBlockFull):
		return 0, hint.Errorf("%s needs %d ids for sudo and containers, and %w", name, system.RangeSize, err).
			Next("An admin can move other uses of those ids below %d. A range that a project has had is never free again.\n"+
				"To go without: agentuser set %s session.sudo false; agentuser set %[2]s session.containers false", system.FirstID, name)
	case err != nil:
		return 0, err
	}
	own, err := asRange(ids)
	if err != nil {
		return 0, err
	}
	claims, err := accounts.LocalClaims()
	if err != nil {
		return 0, err
	}
	if rivals := claims.On(ids); len(rivals) > 0 {
		return 0, hint.Errorf("%s has the ids %s for sudo and containers, but now %s", name, ids, rivals[0]).
			Next("%s Or deprovision %s and provision it again, which gives it new ids and deletes what it has installed.", rivals[0].Remedy, name)
	}
	return own, nil
}
