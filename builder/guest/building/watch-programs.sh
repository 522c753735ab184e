# Finds out which programs a build looks for in vain, whatever tool does the looking.
#
#   watch-programs.sh start FOLDER NAMES    give each name in that file a link that leads nowhere
#   watch-programs.sh report FOLDER         print the names that were looked for, the last one first
#
# FOLDER is last on PATH. A search still fails there, but following a link sets its time of access.
set -eu
case $1 in
start)
    mkdir -p "$2"
    sed 's|^|/nowhere/|' "$3" | xargs --no-run-if-empty ln -s -t "$2"
    ;;
report)
    find "$2" -type l -printf '%A@ %T@ %f\n' | sort -rn | while read -r accessed made name; do
        if [ "$accessed" != "$made" ]; then echo "$name"; fi
    done
    ;;
esac
