#!/bin/sh
# A package may start its daemon, except while agentuser is installing it again.
[ -z "${AGENTUSER_REPLAY-}" ] || exit 101
