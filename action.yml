name: trainspec
description: Installs trainspec into the job's Python, runs specs, and shows each failure on its line.

inputs:
  paths:
    description: The specs to run, one path on each line. If it is empty, trainspec is only installed.
    default: specs
  flags:
    description: Flags for trainspec run, one on each line, such as --shard=1/4. No shell reads them.
    default: ""
  wheel:
    description: A wheel to install. By default one is built from this action's source, and cached.
    default: ""
  cache-key:
    description: Keeps the caches of jobs that train different things apart.
    default: default

runs:
  using: composite
  steps:
    - name: Hash the source
      id: source
      if: inputs.wheel == ''
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        hash=$(find .git_archival.txt go.mod go.sum pyproject.toml cmd docs/lint.go docs/lint.md docs/rules internal interp python runtime spec -type f -print0 |
          LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum)
        echo "key=trainspec-wheel-${hash%% *}" >> "$GITHUB_OUTPUT"

    - uses: actions/cache/restore@v4
      id: built
      if: inputs.wheel == ''
      with:
        path: ${{ runner.temp }}/trainspec-wheel
        key: ${{ steps.source.outputs.key }}

    - name: Build the wheel
      if: inputs.wheel == '' && steps.built.outputs.cache-hit != 'true'
      shell: bash
      run: python -m pip wheel --no-deps --wheel-dir "$RUNNER_TEMP/trainspec-wheel" "$GITHUB_ACTION_PATH"

    # Saved at once, so that a job whose specs fail keeps it too.
    - uses: actions/cache/save@v4
      if: inputs.wheel == '' && steps.built.outputs.cache-hit != 'true'
      with:
        path: ${{ runner.temp }}/trainspec-wheel
        key: ${{ steps.source.outputs.key }}

    - name: Install
      shell: bash
      env:
        WHEEL: ${{ inputs.wheel }}
      run: |
        if [ -n "$WHEEL" ]; then set -- "$WHEEL"; else set -- "$RUNNER_TEMP"/trainspec-wheel/*.whl; fi
        python -m pip install -- "$@"

    # A cache cannot be replaced, so each commit saves its own and starts from the latest.
    - uses: actions/cache@v4
      if: inputs.paths != ''
      with:
        path: |
          ~/.cache/trainspec
          ~/.cache/huggingface/hub
        key: trainspec-runs-${{ inputs.cache-key }}-${{ github.sha }}
        restore-keys: trainspec-runs-${{ inputs.cache-key }}-

    - name: Run
      if: inputs.paths != ''
      shell: bash
      env:
        PATHS: ${{ inputs.paths }}
        FLAGS: ${{ inputs.flags }}
      run: |
        mapfile -t paths < <(grep . <<< "$PATHS")
        mapfile -t flags < <(grep . <<< "$FLAGS")
        trainspec run "${flags[@]}" -- "${paths[@]}"
