package files_test

import (
	"errors"
	"io"
	"os/exec"
	"testing"

	"agentuser/internal/model/system"
)

// Each script says the same on the mount as it does for the agent, and leaves the same files.
func TestToolsWorkAsTheyDoDirectly(t *testing.T) {
	const tree = `mkdir -p a/b a/empty; echo one >a/b/f; ln a/b/f a/hard; ln -s b/f a/link; mkfifo a/fifo
		chmod 640 a/b/f; chmod 2750 a/empty; truncate -s 5M a/sparse; touch -h -d 2001-02-03T04:05:06.789 a/link a/b/f a/b;`
	const times = `; stat -c '%y %h' c/link c/b/f; test c/hard -ef c/b/f`
	for name, script := range map[string]string{
		"cp":    tree + `cp -a a c` + times,
		"tar":   tree + `tar -C a --format=posix -cf t .; mkdir c; tar -C c -xpf t; rm t` + times,
		"rsync": tree + `rsync -aHXS a/ c` + times,
		"git": `git config --global user.name A; git config --global user.email a@example.com; git config --global safe.directory '*'
			git init -qb main p; cd p; seq 1000 >f; git add f; git commit -qm one; git checkout -qb other; echo >>f; git commit -qam two
			git gc -q; git fsck; git clone -q . ../q; git status --short; git -C ../q log --format=%s; rm -rf .git ../q/.git`,
		"make": `echo 'int main(){return 7;}' >m.c; printf 'install: m\n\tinstall -D -m755 m bin/m\n' >Makefile; make -s
			bin/m || echo $?; sed -i s/7/8/ m.c; touch -d tomorrow m.c; make -s 2>/dev/null; bin/m || echo $?; rm m bin/m`,
		"npm": `mkdir lib app; echo '{"name":"lib","version":"1.0.0","bin":"x.js"}' >lib/package.json
			printf '#!/usr/bin/env node\nconsole.log(42)' >lib/x.js; cd app; echo {} >package.json
			npm install --offline --install-links --silent ../lib; node_modules/.bin/lib; rm -r ../.npm`,
		"sqlite": `for mode in delete wal; do sqlite3 db "pragma journal_mode=$mode; create table $mode$mode(n)"
			for i in 1 2 3 4; do seq -f "insert into $mode$mode values(%g);" 20 | sqlite3 -cmd '.timeout 60000' db & done; wait
			sqlite3 db "select count(*) from $mode$mode; pragma integrity_check"; done; rm db`,
		"unlinked":   `exec 3<>f; rm f; echo kept >&3; echo new >f; stat -Lc '%h %s' /dev/fd/3; chmod 600 /dev/fd/3; cat /dev/fd/3 f`,
		"moved":      `mkdir -p a/b; cd a/b; mv ../../a ../../c; echo here >f; cat ../../c/b/f`,
		"append":     `for i in 1 2 3 4; do (for j in $(seq 50); do echo line; done >>f) & done; wait; wc -l f; truncate -s 7 f; cat f; : >f`,
		"fifo":       `mkfifo p; echo through >p & cat p`,
		"socket":     `node -e 'net.createServer(c => c.end("hello")).listen("s", () => net.connect("s").on("data", d => { console.log(""+d); process.exit() }))'`,
		"many":       `seq -f 'a-rather-long-name-%g' 1500 | xargs touch; ls | wc -l; rm a-*`,
		"deep":       `n=$(printf %0200d 0); (for i in $(seq 30); do mkdir $n; cd $n; done; echo deep >f; cat f); rm -r $n`,
		"umask":      `umask 0; mkdir d; touch f; umask 077; touch g`,
		"setgid":     `mkdir d; chmod g+s d; mkdir d/e; chmod 750 d/e; touch d/f`,
		"holes":      `yes | head -c 1M >f; fallocate -p -o 4096 -l 512K f; cp --sparse=always f g; cmp f g; sync f .`,
		"filesystem": `stat -f -c '%b %S %l' .`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const list = `find . -printf '%p %M %U %G %n %l\n' | sort; find . -type f | sort | xargs -r sha256sum`
			plain := start(t, system.FilesConfig{})
			said := plain.direct(script)
			for uid, config := range map[uint32]system.FilesConfig{root: {}, somebody: {AsCaller: true}} {
				r := start(t, config)
				r.equal(r.through(uid, script), said)
				r.equal(r.direct(list), plain.direct(list))
			}
		})
	}
}

func TestADatabaseInWALModeIsOpenOnOneSideAtATime(t *testing.T) {
	t.Parallel()
	r := start(t, system.FilesConfig{})
	r.direct(`sqlite3 db 'pragma journal_mode=wal; create table t(n)'`)
	const insert = `sqlite3 -cmd '.timeout 60000' db 'insert into t values(1)'`
	// whileOpen has one side keep a connection while the other tries to insert.
	whileOpen := func(holder *exec.Cmd, other func(script string) string) {
		input, err := holder.StdinPipe()
		must(t, err)
		output, err := holder.StdoutPipe()
		must(t, err)
		must(t, holder.Start())
		_, err = io.WriteString(input, "insert into t values(1); select 'open';\n")
		must(t, err)
		_, err = output.Read(make([]byte, 5))
		must(t, err)
		r.equal(other(`sqlite3 db 'insert into t values(2)' 2>/dev/null || echo refused`), "refused")
		must(t, errors.Join(input.Close(), holder.Wait()))
	}
	through := func(script string) string { return r.through(root, script) }
	whileOpen(r.command(agent, r.real, "sqlite3 db"), through)
	through(insert)
	whileOpen(r.command(root, r.served, "sqlite3 -cmd '.timeout 60000' db"), r.direct)
	r.equal(r.direct(insert+`; sqlite3 db 'select count(*), max(n) from t'`), "4|1")
}
