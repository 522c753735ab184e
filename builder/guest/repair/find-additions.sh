# Copies what `repair.add` names into numbered entries of a folder: `find-additions.sh FOLDER NAME...`.
# Beside each entry N, N.files lists its files, and N.origin has the path that the largest came from.
set -eu
folder=$1
shift
mkdir "$folder"
number=0
for name; do
    case $name in
    /*) places=$name ;;
    */*) places="$PREFIX/$name /usr/$name" ;;
    *) places="$PREFIX/lib/$name $(cc -print-file-name="$name")" ;;
    esac
    found=
    for place in $places; do
        if [ -z "$found" ] && [ -e "$place" ]; then found=$place; fi
    done
    if [ -z "$found" ]; then
        echo "rvwheels: error: repair.add: $name is neither under \$PREFIX nor in the system" >&2
        exit 1
    fi
    cp -RL "$found" "$folder/$number"
    (cd "$folder" && find "$number" -type f -print0 >"$number.files")
    find -L "$found" -type f -printf '%s %p\n' | sort -rn | sed -n '1s/^[0-9]* //p' >"$folder/$number.origin"
    number=$((number + 1))
done
