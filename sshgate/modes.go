package sshgate

import (
	"encoding/binary"
	"errors"
	"fmt"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"
)

// A mode is one terminal setting (RFC 4254, section 8).
type mode struct {
	opcode uint8
	value  uint32
}

const (
	firstUndefinedOpcode = 160 // from here on the argument's size is unknown
	disabledCharacter    = 255
)

func decodeModes(encoded []byte) ([]mode, error) {
	var modes []mode
	for len(encoded) > 0 && encoded[0] != 0 && encoded[0] < firstUndefinedOpcode {
		if len(encoded) < 5 {
			return nil, errors.New("truncated terminal modes")
		}
		modes = append(modes, mode{encoded[0], binary.BigEndian.Uint32(encoded[1:])})
		encoded = encoded[5:]
	}
	return modes, nil
}

// ApplyModes gives the terminal fd the settings in Terminal.Modes. It skips
// those that a Linux pseudo-terminal lacks: parity, character size and speed.
func ApplyModes(fd int, encoded []byte) error {
	modes, err := decodeModes(encoded)
	if err != nil || len(modes) == 0 {
		return err
	}
	t, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	if err != nil {
		return fmt.Errorf("read terminal modes: %w", err)
	}
	characters, flags := characterIndexes(), flagsOf(t)
	for _, m := range modes {
		if index, ok := characters[m.opcode]; ok {
			t.Cc[index] = 0 // disabled
			if m.value < disabledCharacter {
				t.Cc[index] = uint8(m.value)
			}
		} else if f, ok := flags[m.opcode]; ok {
			*f.word &^= f.bit
			if m.value != 0 {
				*f.word |= f.bit
			}
		}
	}
	if err := unix.IoctlSetTermios(fd, unix.TCSETS, t); err != nil {
		return fmt.Errorf("set terminal modes: %w", err)
	}
	return nil
}

func characterIndexes() map[uint8]int {
	return map[uint8]int{
		ssh.VINTR: unix.VINTR, ssh.VQUIT: unix.VQUIT, ssh.VERASE: unix.VERASE, ssh.VKILL: unix.VKILL,
		ssh.VEOF: unix.VEOF, ssh.VEOL: unix.VEOL, ssh.VEOL2: unix.VEOL2, ssh.VSTART: unix.VSTART,
		ssh.VSTOP: unix.VSTOP, ssh.VSUSP: unix.VSUSP, ssh.VREPRINT: unix.VREPRINT,
		ssh.VWERASE: unix.VWERASE, ssh.VLNEXT: unix.VLNEXT, ssh.VDISCARD: unix.VDISCARD,
	}
}

type flag struct {
	word *uint32
	bit  uint32
}

func flagsOf(t *unix.Termios) map[uint8]flag {
	in, local, out := &t.Iflag, &t.Lflag, &t.Oflag
	return map[uint8]flag{
		ssh.IGNPAR: {in, unix.IGNPAR}, ssh.PARMRK: {in, unix.PARMRK}, ssh.INPCK: {in, unix.INPCK},
		ssh.ISTRIP: {in, unix.ISTRIP}, ssh.INLCR: {in, unix.INLCR}, ssh.IGNCR: {in, unix.IGNCR},
		ssh.ICRNL: {in, unix.ICRNL}, ssh.IUCLC: {in, unix.IUCLC}, ssh.IXON: {in, unix.IXON},
		ssh.IXANY: {in, unix.IXANY}, ssh.IXOFF: {in, unix.IXOFF}, ssh.IMAXBEL: {in, unix.IMAXBEL},
		ssh.IUTF8: {in, unix.IUTF8},

		ssh.ISIG: {local, unix.ISIG}, ssh.ICANON: {local, unix.ICANON}, ssh.XCASE: {local, unix.XCASE},
		ssh.ECHO: {local, unix.ECHO}, ssh.ECHOE: {local, unix.ECHOE}, ssh.ECHOK: {local, unix.ECHOK},
		ssh.ECHONL: {local, unix.ECHONL}, ssh.NOFLSH: {local, unix.NOFLSH}, ssh.TOSTOP: {local, unix.TOSTOP},
		ssh.IEXTEN: {local, unix.IEXTEN}, ssh.ECHOCTL: {local, unix.ECHOCTL}, ssh.ECHOKE: {local, unix.ECHOKE},
		ssh.PENDIN: {local, unix.PENDIN},

		ssh.OPOST: {out, unix.OPOST}, ssh.OLCUC: {out, unix.OLCUC}, ssh.ONLCR: {out, unix.ONLCR},
		ssh.OCRNL: {out, unix.OCRNL}, ssh.ONOCR: {out, unix.ONOCR}, ssh.ONLRET: {out, unix.ONLRET},
	}
}
