#!@SHELL@ -p
# Stands for @NAME@ in a command that only compiles. It must seem to lie in /usr/bin, or it would move its folders.
export COMPILER_PATH=${COMPILER_PATH:+$COMPILER_PATH:}@FOLDER@/stages
exec -a /usr/bin/riscv64-@NAME@ @FOLDER@/@TWIN@ "$@"
