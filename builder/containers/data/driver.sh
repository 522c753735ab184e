#!/bin/sh
# Stands for a compiler on PATH, and decides on debug sections whatever the build system asks for.
# A tool that asks for a DWARF version, as cgo does, means to read the sections itself.
case @DEBUG_INFO@:" $* " in
*" -gdwarf"*) ;;
true:*" -c "* | true:*" -o "*) set -- "$@" -g ;;
false:*" -g"*) set -- "$@" -g0 ;;
esac
exec @COMPILER@ "$@"
