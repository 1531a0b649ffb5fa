package policy

import (
	"fmt"
	"maps"
	"slices"
)

// Differences lists what changed between two policies, for the log, such as
// "+files.read ~/.nvm". A variable's value is left out.
func Differences(old, changed Policy) []string {
	before, after := settings(old), settings(changed)
	var list []string
	for _, setting := range slices.Sorted(maps.Keys(before)) {
		if _, kept := after[setting]; !kept {
			list = append(list, "-"+setting)
		}
	}
	for _, setting := range slices.Sorted(maps.Keys(after)) {
		if value, had := before[setting]; !had || value != after[setting] {
			list = append(list, "+"+setting)
		}
	}
	return list
}

// settings maps the words for each setting to what must stay out of them.
func settings(p Policy) map[string]string {
	all := map[string]string{}
	for key, list := range map[string][]string{
		"files.read": p.Files.Read, "files.write": p.Files.Write, "files.hide": p.Files.Hide, "files.protect": p.Files.Protect,
		"files.devices": p.Files.Devices, "network.allow": p.Network.Allow, "network.deny": p.Network.Deny, "session.path": p.Session.Path,
	} {
		if list != nil && len(list) == 0 {
			all[key+" []"] = ""
		}
		for _, entry := range list {
			all[key+" "+entry] = ""
		}
	}
	for key, value := range map[string]*bool{"linger": p.Session.Linger, "nested": p.Session.Nested, "record": p.Session.Record} {
		if value != nil {
			all[fmt.Sprint("session.", key, " ", *value)] = ""
		}
	}
	for key, value := range map[string]any{
		"network.mode": p.Network.Mode, "limits.memory": p.Limits.Memory, "limits.cpus": p.Limits.CPUs,
		"limits.processes": p.Limits.Processes, "limits.disk": p.Limits.Disk,
	} {
		if text := fmt.Sprint(value); text != "" && text != "0" {
			all[key+" "+text] = ""
		}
	}
	for name, value := range p.Session.Env {
		all["session.env."+name] = value
	}
	return all
}
