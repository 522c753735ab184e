#!/bin/sh
# Stands for a compiler on PATH, and decides on debug sections whatever the build system asks for.
# A tool that asks for a DWARF version, as cgo does, means to read the sections itself.
case @DEBUG_INFO@:" $* " in
*" -gdwarf"*) ;;
true:*" -c "* | true:*" -o "*) set -- "$@" -g ;;
false:*" -g"*) set -- "$@" -g0 ;;
esac
# The twin of GCC's driver gets the plain compiles of C, C++ and assembly, unless a script has changed compilers.
if [ @COMPILER@ -ef @TWIN_OF@ ]; then
    case " $* " in
    *" -v "* | *" -### "* | *" --version "* | *-print-* | *" -dump"* | *" -B"* | *" -Xlinker "* | *" @"*) ;;
    *-specs* | *" -fplugin"* | *=native* | *" -x f"* | *" -xf"* | *.[fF]" "* | *.[fF][0-9o][0-9r]" "*) ;;
    *" -c "* | *" -E "*) exec @CCACHE@ @TWIN@ "$@" ;;
    esac
fi
exec @CCACHE@ @COMPILER@ "$@"
