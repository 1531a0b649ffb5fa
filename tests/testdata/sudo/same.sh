# Prints what sudo does in many cases. The real one's answers are the right ones.
me=$(id -un)
sudo=$(command -v sudo)

# try runs a command line, and prints all of its outcome that does not depend on who has typed it.
try() {
	echo "--- $1"
	(eval "$1") 2>&1 </dev/null | sed "s/$me/ME/g; s/^\(SUDO_[UG]ID\)=$(id -u)$/\1=MINE/; s/^\(SUDO_GID\)=$(id -g)$/\1=MINE/; /^SUDO_\(HOME\|TTY\)=/d; /audit plugin/d"
	echo "status ${PIPESTATUS[0]}"
}

# with prints the environment that a command gets from a caller with all kinds of variables.
with() {
	cd / || return
	env -i HOME=/caller SHELL=/bin/dash USER=x LOGNAME=x PATH=/nowhere MAIL=/mail OTHER='a b' DISPLAY=:1 LANG=C LC_TIME=a/b LC_NAME=C TZ=/etc/passwd \
		COLORTERM=100% SUDO_PS1=prompt SUDO_USER=forged PYTHONPATH=/x IFS=x 'BASH_FUNC_f%%=() { :; }' PS2='() { :; }' GODEBUG=inittrace=1 GOMEMLIMIT=junk CALLER_X=1 PWD=/ \
		"$sudo" "$@" env | sort
}

for flags in '' -H -E -EH --preserve-env --preserve-env=OTHER,MISSING,PYTHONPATH '-u nobody' '-E -u nobody' 'A=1 B= PATH=/x HOME=/y' 'A=1 -u nobody B=2'; do
	try "with $flags"
done
try 'env -i TERM=vt100 TZ=Europe/Berlin $sudo printenv TERM TZ'
try 'BAD=$(printf "\377") sudo -E sh -c "printenv BAD; echo \$0" "$(printf "\376")" | od -An -tx1'

for flags in '' -n -nHk '-S -p ask' '-u nobody' -unobody '-u "#65534"' --user=daemon '--user daemon' --us=daemon '-nu daemon' '-u daemon -g nogroup' \
	'-u root -g "#1"' -- '-u missing' '-u "#4242"' '-u "#-1"' '-g missing'; do
	try "sudo $flags id"
done
try 'sudo -g daemon sh -c "id -un; id -gn"'
try 'sudo -P -u daemon id -Gn | grep -c $me'
try 'sudo -u $me id -un'
try 'sudo -u $me sudo id -un'
try 'sudo sudo printenv SUDO_USER USER'
try 'sudo sudo -u daemon id'
try 'sudo sh -c "sudo -u \$SUDO_USER id -un"'
try 'sudo -u daemon sudo -n id 2>/dev/null'

try 'SHELL=/bin/bash sudo -s echo "a  b" "\$USER" "*" "it'\''s" "x;y" é'
try 'SHELL=/bin/dash sudo -s printenv SUDO_COMMAND SHELL'
try 'echo "echo \$0 \$USER" | SHELL=/bin/dash sudo -s'
try 'sudo -i echo "\$0" "\$PWD" "\$HOME" "\$SUDO_COMMAND"'
try 'echo "pwd; exit 4" | sudo -i'
try 'sudo -i missing'
try 'sudo -iu nobody true'

printf 'echo no first line "$@"\n' >plain
printf '#!/missing\n' >broken
chmod 755 plain broken
for command in missing ./missing ./README /usr './plain a' ./broken '-- A=1' '""' 'sh -c "exit 42"' 'ls -d .' '-l id -u' '-l missing' -v -k -K; do
	try "sudo $command"
done
for flags in '' -x '-i -s' '-i -E id' -u '-v id' '-K id' '-u "" id' '--preserve-env=A=1 id'; do
	try "sudo $flags 2>&1 | grep -c -m1 '^usage: sudo'; sudo $flags 2>/dev/null"
done

try 'test "$(sudo pwd)" = "$(pwd -P)"'
try 'umask 002; sudo sh -c umask; umask 077; sudo sh -c umask'
try 'sudo ls /proc/self/fd 7<README'
try 'echo in | sudo cat /dev/stdin'
try 'sudo sh -c "echo out >/dev/stdout; echo err >/dev/stderr"'
try 'sudo yes | head -1; echo ${PIPESTATUS[0]}'
try 'python3 -c "import subprocess as s; print(s.run([\"sudo\", \"sh\", \"-c\", \"kill -TERM \$\$\"]).returncode)"'
try 'sudo -b sh -c "echo behind; exit 3" | cat; echo ${PIPESTATUS[0]}'
try 'sudo -b missing'
