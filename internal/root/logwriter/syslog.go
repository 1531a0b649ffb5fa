package logwriter

import (
	"fmt"
	"log/syslog"
	"net"
	"os"
	"time"
)

// anchorInterval is the least time between two heads of one stream in the
// system log, so that a sandbox cannot flood that one either.
const anchorInterval = time.Minute

// tellSystemLog sends messages to the syslog socket. Unlike package syslog, it
// gives up on a daemon that has stopped reading.
func tellSystemLog(socket string, messages []string) error {
	if len(messages) == 0 {
		return nil
	}
	conn, err := net.DialUnix("unixgram", nil, &net.UnixAddr{Name: socket})
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetWriteDeadline(time.Now().Add(2 * time.Second)); err != nil {
		return err
	}
	for _, message := range messages {
		_, err := fmt.Fprintf(conn, "<%d>%s agentuser[%d]: %s\n",
			syslog.LOG_AUTHPRIV|syslog.LOG_INFO, time.Now().Format(time.Stamp), os.Getpid(), message)
		if err != nil {
			return err
		}
	}
	return nil
}
