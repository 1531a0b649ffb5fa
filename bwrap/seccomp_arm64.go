package bwrap

import "golang.org/x/sys/unix"

const nativeArch = unix.AUDIT_ARCH_AARCH64

// olderRefusals is empty, as arm64 has only the calls that end in "at".
func olderRefusals(uint32) []refusal { return nil }
