#!/bin/sh
# Stands in for `python3 -m pip` or `uv`: notes what it was asked, and leaves an empty library.
[ "$1" = --version ] || [ "$3" = --version ] && exit 0
echo "$@" >> pip.log
while [ "$1" != --target ]; do shift; done
/bin/mkdir -p "$2/nvidia/cu13/lib"
: > "$2/nvidia/cu13/lib/libcublas.so.13"
exit "${PIP_STATUS:-0}"
