#!/bin/sh
# Keeps one replica: `replica.sh GRACE COMMAND...`, as the leader of a new process group. Its standard input is a locked
# file, which therefore stays locked for as long as the replica lives, whatever becomes of the autoscaler.
grace=$1
shift

# Only the first TERM is passed on. With a grace of 0 the replica takes as long as it likes.
stop() {
  trap '' TERM
  echo stopping >&0
  kill 0
  [ "$grace" = 0 ] || (sleep "$grace" && kill -9 0) </dev/null &
  wait "$replica"
  kill -9 0
}
trap stop TERM
echo $$ >&0

# `cat` ends once all that the command has started has ended, wherever those send their output.
{ "$@" 9>&1; kill $$; } </dev/null 2>&1 | (trap '' TERM && exec cat) &
replica=$!
wait "$replica"
stop
