package tests

import "testing"

func TestNestedLetsTheAgentBuildASandboxOfItsOwn(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	const inner = "unshare --map-root-user --mount --net --pid --fork sh -c 'mount -t tmpfs none /tmp && echo $$'"
	p.ssh(inner).fails("Operation not permitted")
	p.setPolicy("session.nested = true\nfiles.hide = ['README']")
	p.ssh(inner).prints("1")
	// Being root in there uncovers nothing.
	p.ssh("unshare -Urm sh -c 'id -u; umount README; cat README'").says("0\n").lacks("hello")
}

func TestHeadlessChromiumRendersAnAllowedPage(t *testing.T) {
	t.Parallel()
	site := newHost(t, nil)
	p := newProject(t, "--allow", site.name)
	browse := "timeout 50 chromium --headless --disable-gpu --disable-background-networking --dump-dom http://" + site.name
	p.ssh(browse + " --no-sandbox").ok().says("hello from " + site.name)
	p.setPolicy("session.nested = true\nnetwork.allow = ['" + site.name + "']")
	p.ssh(browse).ok().says("hello from " + site.name)
}

func TestGdbStopsAtABreakpoint(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write("a.c", "int twice(int n) { return 2 * n; }\nint main(void) { return twice(21); }\n")
	p.ssh("cc -g a.c && gdb -batch -ex 'break twice' -ex run -ex finish ./a.out").ok().says("twice (n=21)", "= 42").lacks("Operation not permitted")
}

func TestAPythonVenvMadeInsideWorksOnBothSides(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.ssh("python3 -m venv .venv && .venv/bin/pip --version").ok().says(p.path(".venv"))
	const pool = `.venv/bin/python -c 'import multiprocessing as m; print(m.Pool(2).map(abs, [-1, -2]))'`
	p.ssh(pool).prints("[1, 2]")
	p.sh(pool).prints("[1, 2]")
}
