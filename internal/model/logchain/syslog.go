package logchain

import (
	"fmt"
	"log/syslog"
	"net"
	"time"
)

// anchorInterval is the least time between two heads of one stream in the
// system log, so that a sandbox cannot flood that one either.
const anchorInterval = time.Minute

// SystemLog is the way to the machine's syslog socket.
type SystemLog struct {
	Connect func() (net.Conn, error)
	PID     int // whose the messages are
}

// tell sends messages. Unlike package syslog, it gives up on a daemon that has stopped reading.
func (s SystemLog) tell(messages []string) error {
	if len(messages) == 0 {
		return nil
	}
	conn, err := s.Connect()
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetWriteDeadline(time.Now().Add(2 * time.Second)); err != nil {
		return err
	}
	for _, message := range messages {
		_, err := fmt.Fprintf(conn, "<%d>%s agentuser[%d]: %s\n",
			syslog.LOG_AUTHPRIV|syslog.LOG_INFO, time.Now().Format(time.Stamp), s.PID, message)
		if err != nil {
			return err
		}
	}
	return nil
}
