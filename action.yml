name: warpcheck
description: Runs a project's CUDA tests on a CPU, and fails if they rely on a schedule that CUDA does not promise

inputs:
  test:
    description: The shell command that runs the tests
    required: true
  build:
    description: The shell command that configures and builds the project from a clean tree, if it needs a build
    default: ''
  options:
    description: Further options for `warpcheck check`, such as `--baseline baseline.json`
    default: ''
  name:
    description: Tells this check's reports from those of the workflow's other checks
    default: warpcheck
  upload-sarif:
    description: Whether to send the findings to code scanning, which needs the permission `security-events` to write
    default: 'true'

outputs:
  reports:
    description: The folder that holds report.sarif, report.xml, report.json and report.html
    value: ${{ steps.paths.outputs.reports }}

runs:
  using: composite
  steps:
    - id: paths
      name: Choose folders
      shell: bash
      env:
        NAME: ${{ inputs.name }}
      # `hashFiles` sees only the workspace, and an action may lie outside it.
      run: |
        mkdir -p "$RUNNER_TEMP/warpcheck-reports/$NAME"
        echo "reports=$RUNNER_TEMP/warpcheck-reports/$NAME" >> "$GITHUB_OUTPUT"
        cd "$GITHUB_ACTION_PATH"
        digest=$(find . -name target -prune -o -name .git -prune -o -type f -print | sort | xargs -d '\n' cat | sha256sum | cut -c -32)
        echo "key=warpcheck-${ImageOS:-linux}-$digest" >> "$GITHUB_OUTPUT"
        echo "$RUNNER_TEMP/warpcheck/bin" >> "$GITHUB_PATH"

    # Restored and saved in separate steps, since `actions/cache` saves nothing when a check fails.
    - id: cache
      uses: actions/cache/restore@v4
      with:
        key: ${{ steps.paths.outputs.key }}
        path: |
          ${{ runner.temp }}/warpcheck
          ~/.cache/warpcheck/toolchains
    - name: Install warpcheck and the CUDA compiler
      if: steps.cache.outputs.cache-hit != 'true'
      shell: bash
      run: |
        cargo install --locked --path "$GITHUB_ACTION_PATH" --root "$RUNNER_TEMP/warpcheck" --target-dir "$RUNNER_TEMP/warpcheck-target"
        warpcheck toolchain install
    - if: steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        key: ${{ steps.paths.outputs.key }}
        path: |
          ${{ runner.temp }}/warpcheck
          ~/.cache/warpcheck/toolchains

    - name: Build
      if: inputs.build != ''
      shell: bash
      env:
        BUILD: ${{ inputs.build }}
      run: |
        warpcheck build -- bash -eo pipefail -c "$BUILD"
    - id: check
      name: Check
      shell: bash
      env:
        TEST: ${{ inputs.test }}
        OPTIONS: ${{ inputs.options }}
        REPORT: ${{ steps.paths.outputs.reports }}/report
      run: |
        eval "options=($OPTIONS)"
        reports=(--sarif "$REPORT.sarif" --junit "$REPORT.xml" --json "$REPORT.json" --html "$REPORT.html")
        warpcheck check "${options[@]}" "${reports[@]}" -- bash -eo pipefail -c "$TEST"

    - if: ${{ !cancelled() && steps.check.outcome != 'skipped' && inputs.upload-sarif == 'true' }}
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: ${{ steps.paths.outputs.reports }}/report.sarif
        category: ${{ inputs.name }}
    - if: ${{ !cancelled() && steps.check.outcome == 'failure' }}
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.name }}
        path: ${{ steps.paths.outputs.reports }}
