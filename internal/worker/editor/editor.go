// Package editor reads and edits the text of policies, of the configuration and
// of secrets' stores, for root. It runs without privilege, for one request of one
// project, and writes no file.
package editor

import (
	"context"
	"encoding/json"
	"fmt"

	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/model/policy"
	"agentuser/internal/model/settings"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/task"
)

// Handlers must be given to child.Main.
func Handlers() []child.Handler {
	return []child.Handler{
		task.Handler(job.ReadConfig, func(_ context.Context, _ *task.Call, text []byte) (job.Config, error) { return ReadConfig(text) }),
		task.Handler(job.MakePlan, func(_ context.Context, _ *task.Call, stored job.Stored) (job.Plan, error) { return MakePlan(stored) }),
		task.Handler(job.ReadLists, func(_ context.Context, _ *task.Call, stored job.Stored) (job.Lists, error) {
			r, err := rulesOf(stored)
			return job.Lists{Hide: r.Files.Hide, Protect: r.Files.Protect}, err
		}),
		task.Handler(settings.Job, func(_ context.Context, _ *task.Call, req settings.Request) (settings.Answer, error) {
			return Answer(req)
		}),
	}
}

// ReadConfig picks root's part out of the admin's configuration.
func ReadConfig(text []byte) (job.Config, error) {
	c, err := policy.ParseConfig(layout.Config, text)
	return job.Config{Port: c.Port, DiskReserve: c.DiskReserve, SelfServiceGroup: c.SelfServiceGroup}, err
}

// request is one request in progress, and the change that it has come to.
type request struct {
	settings.Request
	answer settings.Answer
}

// Answer works out the answer to one of the requests in package settings.
func Answer(req settings.Request) (settings.Answer, error) {
	r := &request{Request: req}
	serve, known := map[string]func() error{
		control.ShowOp:         with(r, settings.Show, r.show),
		control.RulesOp:        with(r, settings.Rules, r.networkRules),
		control.GetPolicyOp:    with(r, settings.GetPolicy, r.getPolicy),
		control.PutPolicyOp:    with(r, settings.PutPolicy, r.putPolicy),
		control.AllowOp:        with(r, settings.Allow, r.allow),
		control.RevokeOp:       with(r, settings.Revoke, r.revoke),
		control.ListSecretsOp:  with(r, settings.ListSecrets, r.listSecrets),
		control.SetSecretOp:    with(r, settings.SetSecret, r.setSecret),
		control.RemoveSecretOp: with(r, settings.RemoveSecret, r.removeSecret),

		control.ListOwnersSecretsOp:  with(r, settings.ListOwnersSecrets, r.listOwnersSecrets),
		control.SetOwnersSecretOp:    with(r, settings.SetOwnersSecret, r.setOwnersSecret),
		control.RemoveOwnersSecretOp: with(r, settings.RemoveOwnersSecret, r.removeOwnersSecret),
	}[req.Op]
	if !known {
		return r.answer, fmt.Errorf("%.40q is no request about settings", req.Op)
	}
	err := serve()
	return r.answer, err
}

// with decodes a handler's arguments and encodes its result.
func with[Args, Result any](r *request, op control.Op[Args, Result], handler func(Args) (Result, error)) func() error {
	return func() error {
		var args Args
		if err := json.Unmarshal(r.Args, &args); err != nil {
			return fmt.Errorf("malformed %s request: %w", op, err)
		}
		result, err := handler(args)
		if err == nil {
			r.answer.Result, err = json.Marshal(result)
		}
		return err
	}
}
