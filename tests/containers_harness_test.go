package tests

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"agentuser/tests/workstation"
)

const (
	// registryPackages is where scripts/deps unpacked docker-registry and busybox-static.
	registryPackages = workstation.Cache + "/registry"

	registryName = "registry.example.com"
	// busyboxImage has a shell and its tools.
	busyboxImage = registryName + "/library/busybox"
	// serverImage says "hello from a container" on port 80.
	serverImage = registryName + "/library/server"
)

// aloneWith is alone on a machine that has these parts of `scripts/deps containers`, and no other engine.
//
// That script unpacks Debian's packages into the cache and installs nothing, so no engine
// starts on the real machine.
func aloneWith(t *testing.T, parts ...string) bool {
	t.Helper()
	if !aloneOn(t, workstation.Options{Product: true, WritableUsr: true}) {
		return false
	}
	installContainerParts(t, parts...)
	return true
}

func installContainerParts(t testing.TB, parts ...string) {
	t.Helper()
	root.run(t, append([]string{containerData("install")}, parts...)...).ok()
}

func containerData(name string) string {
	return filepath.Join(workstation.Checkout(), "tests/testdata/containers", name)
}

// An imageRegistry is the distribution's docker-registry, behind the outside world's web server.
type imageRegistry struct {
	*outsideHost
	t      testing.TB
	client http.Client
}

// startImageRegistry serves busyboxImage and serverImage.
func startImageRegistry(t testing.TB) *imageRegistry {
	t.Helper()
	dir := t.TempDir()
	socket := "/run/" + unique("registry")
	root.write(t, dir+"/config.yml", fmt.Sprintf(`{version: 0.1, log: {level: error, accesslog: {disabled: true}},
		storage: {filesystem: {rootdirectory: %q}}, http: {net: unix, addr: %q, relativeurls: true}}`, dir, socket))
	root.command(t, "ip", "netns", "exec", "outside", registryPackages+"/usr/bin/docker-registry", "serve", dir+"/config.yml").start()
	eventually(t, "the registry to listen", func() bool {
		_, err := os.Stat(socket)
		return err == nil
	})

	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", socket) }}
	r := &imageRegistry{t: t, client: http.Client{Transport: transport}}
	r.outsideHost = namedHost(t, registryName, &httputil.ReverseProxy{
		Rewrite:   func(p *httputil.ProxyRequest) { p.Out.URL.Scheme, p.Out.URL.Host = "http", registryName },
		Transport: transport,
		ErrorLog:  log.New(io.Discard, "", 0),
	})
	layer := busyboxLayer(t)
	r.push("library/busybox", "latest", layer, map[string]any{"Cmd": []string{"sh"}})
	r.push("library/server", "latest", layer, map[string]any{
		"Cmd": []string{"httpd", "-f", "-h", "/www"}, "ExposedPorts": map[string]any{"80/tcp": struct{}{}}, "StopSignal": "SIGKILL",
	})
	return r
}

// playDockerHub serves the same images under Docker Hub's name, and a stand-in for Ryuk with them.
func (r *imageRegistry) playDockerHub() {
	r.t.Helper()
	program := r.t.TempDir() + "/reaper"
	root.command(r.t, "go", "build", "-ldflags=-s -w", "-o", program, ".").in(containerData("reaper")).
		env(os.Environ()...).env("CGO_ENABLED=0").timeout(5 * time.Minute).run().ok()
	var layer imageLayer
	layer.copy(r.t, "reaper", program)
	r.push("testcontainers/ryuk", "0.11.0", layer.pack(r.t), map[string]any{
		"Cmd": []string{"/reaper"}, "Labels": map[string]string{"org.testcontainers.ryuk": "true"}, // or it may remove itself first
	})
	namedHost(r.t, "registry-1.docker.io", r.handler)
}

// push stores an image of one layer.
func (r *imageRegistry) push(repository, tag string, layer []byte, settings map[string]any) {
	r.t.Helper()
	const kind = "application/vnd.oci.image."
	settings["Env"] = []string{"PATH=/bin"}
	config, err := json.Marshal(map[string]any{
		"architecture": runtime.GOARCH, "os": "linux", "config": settings, "history": []any{map[string]string{"created_by": "a test"}},
		"rootfs": map[string]any{"type": "layers", "diff_ids": []string{digestOf(layer)}},
	})
	must(r.t, err)
	upload := func(mediaType string, blob []byte) map[string]any {
		location := r.send(http.MethodPost, "/v2/"+repository+"/blobs/uploads/", "", nil)
		r.send(http.MethodPut, location+"&digest="+digestOf(blob), "application/octet-stream", blob)
		return map[string]any{"mediaType": kind + mediaType, "digest": digestOf(blob), "size": len(blob)}
	}
	manifest, err := json.Marshal(map[string]any{
		"schemaVersion": 2, "mediaType": kind + "manifest.v1+json",
		"config": upload("config.v1+json", config), "layers": []any{upload("layer.v1.tar", layer)},
	})
	must(r.t, err)
	r.send(http.MethodPut, "/v2/"+repository+"/manifests/"+tag, kind+"manifest.v1+json", manifest)
}

func (r *imageRegistry) send(method, path, contentType string, body []byte) (location string) {
	r.t.Helper()
	request, err := http.NewRequest(method, "http://"+registryName+path, bytes.NewReader(body))
	must(r.t, err)
	request.Header.Set("Content-Type", contentType)
	response, err := r.client.Do(request)
	must(r.t, err)
	defer response.Body.Close()
	if text, _ := io.ReadAll(response.Body); response.StatusCode >= http.StatusMultipleChoices {
		r.t.Fatalf("%s %s: %s: %s", method, path, response.Status, text)
	}
	return response.Header.Get("Location")
}

func digestOf(blob []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(blob)) }

func busyboxLayer(t testing.TB) []byte {
	t.Helper()
	busybox := registryPackages + "/usr/bin/busybox"
	if _, err := os.Stat(busybox); err != nil {
		busybox = registryPackages + "/bin/busybox" // Debian 12
	}
	var layer imageLayer
	for name, mode := range map[string]int64{"bin/": 0o755, "etc/": 0o755, "root/": 0o700, "tmp/": 0o1777, "www/": 0o755} {
		layer.add(tar.Header{Name: name, Typeflag: tar.TypeDir, Mode: mode}, "")
	}
	layer.copy(t, "bin/busybox", busybox)
	for name := range strings.FieldsSeq(root.run(t, busybox, "--list").text()) {
		if name != "busybox" {
			layer.add(tar.Header{Name: "bin/" + name, Typeflag: tar.TypeSymlink, Linkname: "busybox", Mode: 0o777}, "")
		}
	}
	layer.add(tar.Header{Name: "etc/passwd", Mode: 0o644}, "root:x:0:0::/root:/bin/sh\n")
	layer.add(tar.Header{Name: "etc/group", Mode: 0o644}, "root:x:0:\n")
	// Real images have files of other users than root.
	layer.add(tar.Header{Name: "www/index.html", Mode: 0o644, Uid: 33, Gid: 33}, "hello from a container\n")
	return layer.pack(t)
}

// An imageLayer lists the files of an image.
type imageLayer []imageFile

type imageFile struct {
	header  tar.Header
	content string
}

func (l *imageLayer) add(header tar.Header, content string) {
	header.Size = int64(len(content))
	*l = append(*l, imageFile{header, content})
}

func (l *imageLayer) copy(t testing.TB, name, program string) {
	t.Helper()
	content, err := os.ReadFile(program)
	must(t, err)
	l.add(tar.Header{Name: name, Mode: 0o755}, string(content))
}

func (l *imageLayer) pack(t testing.TB) []byte {
	t.Helper()
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for _, file := range *l {
		must(t, archive.WriteHeader(&file.header))
		_, err := io.WriteString(archive, file.content)
		must(t, err)
	}
	must(t, archive.Close())
	return packed.Bytes()
}

// TestContainerFixtures is the control for the tests of containers: the programs run and the
// registry answers. It then runs the script in $AGENTUSER_TEST_SCRIPT as root, for trials by hand.
//
//	AGENTUSER_TEST_SCRIPT='docker --version' go test ./tests -v -run TestContainerFixtures
//
// The script has both engines. It finds library/busybox and library/server at
// registry.example.com and at Docker Hub's name, and a web site at www.example.com.
func TestContainerFixtures(t *testing.T) {
	t.Parallel()
	if !aloneWith(t, "docker", "podman", "compose") {
		return
	}
	bob.sh(t, `dockerd --version; docker --version; podman --version; docker-compose version; iptables --version`).ok()
	registry := startImageRegistry(t)
	bob.run(t, "curl", "-fsS", "https://"+registryName+"/v2/_catalog").ok().says("library/busybox", "library/server")

	if script := os.Getenv("AGENTUSER_TEST_SCRIPT"); script != "" {
		registry.playDockerHub()
		namedHost(t, "www.example.com", nil)
		trial := root.command(t, "bash", "-c", script).env("CHECKOUT=" + workstation.Checkout()).timeout(time.Hour).run()
		t.Log("\n" + trial.stdout + trial.stderr)
		trial.ok()
	}
}
