#!/bin/sh
# cibuildwheel's before-all. Arguments: the project, the requirements' folder, the interpreter's site-packages.
set -eu
# cibuildwheel was given an empty stand-in, since the host must not read a job's folder.
cd /
rm -rf /project
ln -s "$1" /project
# PYTHONPATH has the requirements already, but only a site folder's .pth files are run.
echo "import site; site.addsitedir('$2')" >"$3/rvwheels.pth"
