package control

// What the monitor answers itself.
const (
	Ping Op[None, Service] = "ping"
	// MayProvision says whether the caller is in the admin's self-service group.
	MayProvision Op[None, bool] = "may-provision"
	// Locate returns those of the caller's projects that hold a path. It is for the start of a
	// session, where the child that lists all projects would take as long as the rest.
	Locate Op[string, []Located] = "locate"
)

// Located is a project and its folder.
type Located struct {
	Name string `json:"name"`
	Dir  string `json:"dir"`
}

// Service describes the running monitor.
type Service struct {
	Version string `json:"version"`
	PID     int    `json:"pid"`
	// Protocol is that of its keepers. A monitor without keepers says 0.
	Protocol int `json:"protocol"`
}

// Limits bound all of a project's sessions together. Zero means no bound. Swap is
// no escape from Memory, and threads count as Processes.
type Limits struct {
	Memory    int64   `json:"memory"`
	CPUs      float64 `json:"cpus"`
	Processes int64   `json:"processes"`
	Disk      int64   `json:"disk"`
}

// Watching selects what to watch.
type Watching struct {
	Project   string `json:"project,omitempty"` // empty for all of the caller's
	Answering bool   `json:"answering,omitempty"`
}
