#!/usr/bin/env bash
# Uses the programs that meet in /tmp or through System V IPC.
set -euo pipefail

xvfb-run --auto-servernum xdpyinfo | sed -n 's/^ *\(dimensions: .* pixels\|MIT-SHM\).*/ok \1/p'
SHELL=/bin/sh tmux -L trial new-session -d -s inside cat
tmux -L trial list-sessions -F 'ok tmux #S'
tmux -L trial kill-server
fakeroot sh -c 'touch owned; chown 7:8 owned; stat -c "ok fakeroot %u:%g" owned'
