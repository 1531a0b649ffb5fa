package policy

import (
	"maps"
	"slices"
	"strings"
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
	for _, f := range p.fields() {
		switch value := f.get().(type) {
		case nil:
		case map[string]string:
			for name, text := range value {
				all[f.key+"."+name] = text
			}
		case []string:
			if len(value) == 0 {
				all[f.key+" []"] = ""
			}
			for _, entry := range value {
				all[f.key+" "+entry] = ""
			}
		default:
			all[f.key+" "+strings.Trim(literalOf(f), `"`)] = ""
		}
	}
	return all
}
