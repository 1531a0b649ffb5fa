package main

import (
	"context"
	"slices"

	"agentuser/internal/client/hostedit"
	"agentuser/internal/model/api"
	"agentuser/internal/model/control"
	"agentuser/internal/model/netrule"
	"agentuser/internal/model/policy"
	"agentuser/internal/model/preset"
	"agentuser/internal/model/settings"
	"agentuser/internal/model/system"
	"agentuser/internal/sys/hint"
)

// noteFeature says what else sudo or containers need, if key has just turned one on.
func (a *app) noteFeature(ctx context.Context, project, key string) error {
	if key != "session.sudo" && key != "session.containers" {
		return nil
	}
	d, err := settings.Show.Call(ctx, a.client, project)
	if err != nil {
		return err
	}
	switch {
	case key == "session.sudo" && d.Session.Sudo:
		a.printNotes(hostedit.AptNotes(ctx, d)...)
	case key == "session.containers" && d.Session.Containers:
		if _, err := system.FindEngine(); err != nil {
			a.notef("No container can start yet: %v.\n%s\n", err, hint.Of(err))
		}
		if !hostedit.ReachesAll(d.Network, policy.Rules([]string{preset.Containers})) {
			a.notef("To pull from the usual registries, type: agentuser allow %s %s\n", project, preset.Containers)
		}
	default:
		return nil
	}
	if d.Network.Mode == netrule.None {
		a.printNotes(hostedit.ModeIsNone(project))
	}
	if outdated, _ := api.Outdated.Call(ctx, a.client, control.None{}); slices.Contains(outdated, project) { // it is only advice
		a.notef("%s runs on an older agentuser, which may lack this, until its last session ends. End them all with: agentuser stop %[1]s\n", project)
	}
	return nil
}
