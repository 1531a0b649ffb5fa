package monitor_test

import (
	"slices"
	"testing"
	"time"

	"agentuser/internal/admin/commands"
	"agentuser/internal/admin/login"
	"agentuser/internal/root/keeper"
	"agentuser/internal/sys/child"
	"agentuser/internal/worker/editor"
	"agentuser/tests/fakelaunch"
)

func TestMain(m *testing.M) {
	fakeKeeper := keeper.Handler(keeper.Options{IdleTime: time.Hour, Launcher: &fakelaunch.Launcher{}})
	fakelaunch.Main(m, slices.Concat(editor.Handlers(), commands.Handlers(), []child.Handler{fakeKeeper, login.Handler()})...)
}
