package doctor

import (
	"context"

	"agentuser/internal/admin/cgroups"
	"agentuser/internal/admin/setup"
	"agentuser/internal/model/system"
)

// checkContainers says whether a project could have session.containers, and with which engine.
func checkContainers(ctx context.Context) Check {
	program, err := system.FindEngine()
	if err == nil {
		err = asRoot(func() error { return probeContainers(ctx) })
	}
	return judge("containers", Absent, err, "projects can run "+program)
}

func probeContainers(ctx context.Context) error {
	if err := checkFUSE(); err != nil {
		return err
	}
	if _, err := setup.Ping(ctx); err != nil {
		return skipError("the service does not answer")
	}
	return cgroups.Opened().CanDelegate()
}
