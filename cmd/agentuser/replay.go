package main

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"agentuser/internal/model/api"
	"agentuser/internal/model/cast"
	"agentuser/internal/sys/wire"
)

func replayCommand(a *app) *cobra.Command {
	var (
		pace   cast.Pace
		export bool
	)
	cmd := &cobra.Command{
		Use:   "replay ID",
		Short: "Play a recorded session",
		Long: `Play a terminal session of a project whose policy has record = true. Ctrl-C ends it.
Only text, colours and drawing reach your terminal. Into a file or pipe it does not pause.`,
		Example: `  agentuser log myproj --kind session    # the ids
  agentuser replay ID --speed 4`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if usable := pace.Speed > 0 && pace.MaxPause >= 0; !usable {
				return usageError{errors.New("--speed must be above 0, and --max-pause not below")}
			}
			recording, err := a.openRecording(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			defer recording.Close()
			if export {
				_, err := io.Copy(a.out, recording)
				return err
			}
			return a.replay(cmd.Context(), recording, pace)
		},
	}
	cmd.Flags().Float64Var(&pace.Speed, "speed", 1, "play so many `times` as fast")
	cmd.Flags().DurationVar(&pace.MaxPause, "max-pause", 2*time.Second, "shorten longer pauses to this")
	cmd.Flags().BoolVar(&export, "export", false, "print the asciicast file instead; other players do not filter it")
	return cmd
}

func (a *app) openRecording(ctx context.Context, session string) (*os.File, error) {
	_, files, err := api.Recording.CallFiles(ctx, a.client, session)
	switch {
	case err != nil:
		return nil, err
	case len(files) != 1:
		wire.CloseAll(files)
		return nil, errors.New("the service sent no recording")
	}
	return files[0], nil
}

func (a *app) replay(ctx context.Context, recording io.Reader, pace cast.Pace) error {
	player, err := cast.NewPlayer(recording)
	if err != nil {
		return err
	}
	h := player.Header
	width, height, err := term.GetSize(int(a.out.Fd()))
	if err != nil {
		return player.Play(ctx, a.out, cast.Pace{})
	}
	if width < h.Width || height < h.Height {
		a.notef("This was recorded at %dx%d and your terminal is %dx%d, so it may look wrong.\n", h.Width, h.Height, width, height)
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM) // so that the terminal is put back
	defer stop()
	if err := player.Play(ctx, a.out, pace); err != nil && ctx.Err() == nil {
		return err
	}
	a.notef("\n[end of the replay]\n")
	return nil
}
