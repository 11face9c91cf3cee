#!/bin/sh
# Keeps one replica: `replica.sh GRACE COMMAND...`, as the leader of a new process group, which TERM stops. Its standard
# input is a locked file, which therefore stays locked for as long as the replica lives, whatever becomes of the autoscaler.
grace=$1
shift
echo $$ >&0

# All that the command starts inherits descriptor 9, so `cat` ends once they all have.
{ "$@" 9>&1 >&2; kill 0; } </dev/null | (trap '' TERM && exec cat) &
reader=$!

# With a grace of 0 the replica takes as long as it likes.
stop() {
  trap '' TERM
  echo stopping >&0
  [ "$grace" = 0 ] || (sleep "$grace" && kill -9 0) </dev/null &
  wait "$reader" 2>/dev/null
  kill -9 0
}
# Only now: a TERM that met a child just forked would be lost in its copy of the trap.
trap stop TERM
wait 2>/dev/null
stop
