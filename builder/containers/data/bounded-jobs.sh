#!/bin/sh
# Stands for make or ninja on PATH. A script that asks for every core, or for no limit, gets $JOBS.
[ -n "$JOBS" ] || exec @PROGRAM@ "$@"
is_a_count=false
for argument; do
    shift
    count=
    case $is_a_count:$argument in
    true:*[!0-9]*) ;;
    true:?* | *:-j[0-9]* | *:--jobs=[0-9]*) count=${argument##*[j=]} ;;
    esac
    is_a_count=false
    if [ "$argument" = -j ] || [ "$argument" = --jobs ]; then
        is_a_count=true
        argument=-j$JOBS  # the last -j counts, so a number that follows replaces this one
    elif [ -n "$count" ]; then
        [ "$count" -ge 1 ] && [ "$count" -le "$JOBS" ] || count=$JOBS
        argument=-j$count
    fi
    set -- "$@" "$argument"
done
exec @PROGRAM@ @UNASKED@ "$@"
