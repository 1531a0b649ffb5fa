package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"agentuser/internal/model/system"
)

const podmanData = system.EngineData + "/podman"

// There is no systemd and no journal here, and the cgroup has no controllers.
const containersConf = `[containers]
log_driver = "k8s-file"
pids_limit = 0

[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
image_copy_tmp_dir = "` + tmpDir + `"

[network]
network_config_dir = "` + podmanData + `/networks"
`

const storageConf = `[storage]
driver = "overlay"
graphroot = "` + podmanData + `/storage"
runroot = "/run/containers/storage"
`

// podmanSettings is dockerSettings for podman. Like dockerd, it looks for a short name on Docker Hub, and checks no signature.
func podmanSettings() (args []string, files map[string]string) {
	return []string{"system", "service", "--time", "0", "unix://" + daemonSocket}, map[string]string{
		"/etc/containers/containers.conf": containersConf,
		"/etc/containers/storage.conf":    storageConf,
		"/etc/containers/registries.conf": `unqualified-search-registries = ["docker.io"]` + "\n",
		"/etc/containers/policy.json":     `{"default": [{"type": "insecureAcceptAnything"}]}` + "\n",
	}
}

func stopPodmanContainers() {
	ctx := context.Background()
	var running []struct{ ID string }
	_ = call(ctx, http.MethodGet, "/containers/json", &running) // what is not stopped here is killed
	var all sync.WaitGroup
	for _, container := range running {
		all.Go(func() {
			_ = call(ctx, http.MethodPost, fmt.Sprintf("/containers/%s/stop?t=%d", container.ID, system.EngineGrace/time.Second), nil)
		})
	}
	all.Wait()
}

// runHealthChecks checks each container that starts, until ctx ends. Without that none would
// become healthy, and compose would wait for ever: podman relies on systemd's timers.
func runHealthChecks(ctx context.Context, since time.Time) {
	query := url.Values{"since": {strconv.FormatInt(since.Unix(), 10)}, "filters": {`{"event": ["start"]}`}}
	events, err := request(ctx, http.MethodGet, "/events?"+query.Encode())
	if err != nil {
		slog.Error("no health checks will run", "error", err)
		return
	}
	defer events.Close()
	var checking sync.Map // by id
	for decoder := json.NewDecoder(events); ; {
		var event struct{ Actor struct{ ID string } }
		if decoder.Decode(&event) != nil {
			return
		}
		if _, already := checking.LoadOrStore(event.Actor.ID, true); !already {
			go func() {
				checkHealth(ctx, event.Actor.ID)
				checking.Delete(event.Actor.ID)
			}()
		}
	}
}

// checkHealth returns when the container has stopped, and at once if it has no check.
func checkHealth(ctx context.Context, id string) {
	var container struct {
		Config struct {
			Healthcheck struct{ Interval time.Duration }
		}
	}
	err := call(ctx, http.MethodGet, "/containers/"+id+"/json", &container)
	for interval := container.Config.Healthcheck.Interval; err == nil && interval > 0; {
		time.Sleep(interval)
		err = call(ctx, http.MethodGet, "/v4.0.0/libpod/containers/"+id+"/healthcheck", nil)
	}
}
