name: rvwheels
description: Builds and tests a project's riscv64 wheels, following its settings for cibuildwheel.
branding: {icon: package, color: blue}

inputs:
  package-dir:
    description: The project's folder, or its sdist.
    default: "."
  output-dir:
    description: Where the wheels go. Default, CIBW_OUTPUT_DIR or wheelhouse.
    default: ""
  image:
    description: auto, manylinux, debian or an OCI reference. Default, the project's choice or auto.
    default: ""
  python:
    description: Pythons such as "cp313 cp314", in place of those that the project selects.
    default: ""
  cache:
    description: Keep the image and the compiler cache between runs.
    default: "true"

outputs:
  wheels:
    description: The paths of the project's wheels, as a JSON list.
    value: ${{ steps.build.outputs.wheels }}

runs:
  using: composite
  steps:
    # The runner's own Python, so that the same steps work on a riscv64 runner.
    - id: install
      name: Install rvwheels
      shell: bash
      run: |
        # An earlier step may have put an older Python first, for the project's sake.
        for python in python3 /usr/bin/python3 "${RUNNER_TOOL_CACHE:-}"/Python/3.*/*/bin/python3 ""; do
          if "$python" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then break; fi
        done
        if [[ -z $python ]]; then
          echo "::error::rvwheels needs Python 3.11 or newer, with venv. Add a step with actions/setup-python."
          exit 3
        fi
        "$python" -m venv "$RUNNER_TEMP/rvwheels"
        "$RUNNER_TEMP/rvwheels/bin/pip" install --quiet "$GITHUB_ACTION_PATH"

    - id: keys
      name: Name the caches
      shell: bash
      env:
        IMAGE: ${{ inputs.image }}
        WHAT: ${{ inputs.package-dir }} ${{ inputs.python }}
      run: |
        "$RUNNER_TEMP/rvwheels/bin/python" -P - >> "$GITHUB_OUTPUT" <<'END'
        import os, platform, secrets
        from builder.cache import key_of
        from builder.store.code import building_code
        from builder.workspace import cache_folder

        machine, get = platform.machine(), os.environ.get
        print(f"image=rvwheels-image-{key_of(machine, get('IMAGE'), building_code())[:16]}-")
        print(f"objects=rvwheels-ccache-{key_of(machine, get('IMAGE'), get('WHAT'), get('CIBW_BUILD'))[:16]}-")
        print(f"unique={secrets.token_hex(8)}")
        print(f"ccache={cache_folder() / 'ccache'}")
        END

    - id: restore-image
      if: inputs.cache == 'true'
      uses: actions/cache/restore@v6
      with:
        path: ${{ runner.temp }}/rvwheels.image
        key: ${{ steps.keys.outputs.image }}
        restore-keys: ${{ steps.keys.outputs.image }}

    - if: inputs.cache == 'true'
      uses: actions/cache/restore@v6
      with:
        path: ${{ steps.keys.outputs.ccache }}
        key: ${{ steps.keys.outputs.objects }}
        restore-keys: ${{ steps.keys.outputs.objects }}

    - id: load
      name: Load the image
      if: steps.restore-image.outputs.cache-matched-key != ''
      shell: bash
      run: |
        "$RUNNER_TEMP/rvwheels/bin/rvwheels" image load --yes "$RUNNER_TEMP/rvwheels.image" ||
          echo "::warning::The cached image cannot be loaded, so it is prepared again."
        rm -f "$RUNNER_TEMP/rvwheels.image"
        "$RUNNER_TEMP/rvwheels/bin/rvwheels" image list --yes > "$RUNNER_TEMP/rvwheels.loaded"

    - id: build
      name: Build the wheels
      shell: bash
      env:
        PACKAGE_DIR: ${{ inputs.package-dir }}
        OUT: ${{ inputs.output-dir }}
        IMAGE: ${{ inputs.image }}
        PYTHONS: ${{ inputs.python }}
      run: |
        # A bare word would be taken for the name of a package.
        case $PACKAGE_DIR in /*) ;; *) PACKAGE_DIR=./$PACKAGE_DIR ;; esac
        status=0
        "$RUNNER_TEMP/rvwheels/bin/rvwheels" build "$PACKAGE_DIR" --yes --json \
          ${OUT:+"--out=$OUT"} ${IMAGE:+"--image=$IMAGE"} ${PYTHONS:+"--python=$PYTHONS"} \
          > "$RUNNER_TEMP/rvwheels.json" || status=$?
        "$RUNNER_TEMP/rvwheels/bin/python" -P - "$RUNNER_TEMP/rvwheels.json" >> "$GITHUB_OUTPUT" <<'END'
        import json, sys
        from pathlib import Path
        from builder.record import RECORD_SUFFIX, read_record
        from builder.workspace import open_workspace

        jobs = json.loads(Path(sys.argv[1]).read_text() or "{}").get("jobs", [])
        wheels = {wheel for job in jobs for wheel in job["wheels"]}
        requirements = open_workspace(Path.cwd()).requirements
        print(f"wheels={json.dumps(sorted(each for each in wheels if Path(each).parent != requirements))}")
        records = [read_record(Path(job["log"]).with_suffix(RECORD_SUFFIX)) for job in jobs if job["log"]]
        for name in {record.image.name for record in records if record.image and record.image.digest}:
            print(f"image={name}")
        END
        exit $status

    - id: save
      name: Save the image, if it is new or has new layers
      if: ${{ !cancelled() && inputs.cache == 'true' && steps.build.outputs.image != '' }}
      shell: bash
      env:
        IMAGE: ${{ steps.build.outputs.image }}
      run: |
        rvwheels=$RUNNER_TEMP/rvwheels/bin/rvwheels
        if ! cmp -s <("$rvwheels" image list | sort) <(sort "$RUNNER_TEMP/rvwheels.loaded" 2>/dev/null) &&
          "$rvwheels" image save "$IMAGE" "$RUNNER_TEMP/rvwheels.image"; then
          echo "saved=true" >> "$GITHUB_OUTPUT"
        fi

    # A cache entry cannot be changed, so each has a name of its own. The newest is restored.
    - if: ${{ !cancelled() && steps.save.outputs.saved == 'true' }}
      uses: actions/cache/save@v6
      with:
        path: ${{ runner.temp }}/rvwheels.image
        key: ${{ steps.keys.outputs.image }}${{ steps.keys.outputs.unique }}

    - if: ${{ !cancelled() && inputs.cache == 'true' && steps.build.outputs.image != '' }}
      uses: actions/cache/save@v6
      with:
        path: ${{ steps.keys.outputs.ccache }}
        key: ${{ steps.keys.outputs.objects }}${{ steps.keys.outputs.unique }}
