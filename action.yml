name: hangcheck
description: Run a step under hangcheck, and upload the report if it hangs.

inputs:
  run:
    description: The commands, as for a bash step.
    required: true
  stall:
    description: End the step after this long without progress, such as 5m.
  timeout:
    description: End the step after this long.
  options:
    description: More options for `hangcheck run`, such as --end-if-stuck.
  working-directory:
    description: Where to run the commands.
    default: .
  artifact:
    description: The name of the uploaded report. It must differ between the jobs of a matrix.
    default: hangcheck-report

runs:
  using: composite
  steps:
    # setup-python's builds run only on GitHub's own images, and need LD_LIBRARY_PATH, which the
    # program would inherit. uv takes the machine's Python, or fetches one that runs anywhere.
    - id: look
      shell: bash
      run: command -v uv >/dev/null || echo "lacks-uv=true" >>"$GITHUB_OUTPUT"
    - if: steps.look.outputs.lacks-uv
      uses: astral-sh/setup-uv@v6
      with:
        enable-cache: false
        ignore-empty-workdir: true
    - id: install
      name: Install hangcheck, apart from the project's own environment
      shell: bash
      # In a container, `runner.temp` is the host's path, and $RUNNER_TEMP the right one.
      run: |
        if [ ! -x "$RUNNER_TEMP/hangcheck/bin/hangcheck" ]; then
          UV_PYTHON_INSTALL_DIR="$RUNNER_TEMP/hangcheck-python" \
            uv venv --quiet --no-project --python 'cpython>=3.11,<3.15' "$RUNNER_TEMP/hangcheck"
          (cd "$RUNNER_TEMP" && uv pip install --quiet --python hangcheck/bin/python "$GITHUB_ACTION_PATH")
        fi
        echo "reports=$RUNNER_TEMP/hangcheck-reports/" >>"$GITHUB_OUTPUT"
    - name: Run
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        HANGCHECK_RUN: ${{ inputs.run }}
        HANGCHECK_STALL: ${{ inputs.stall }}
        HANGCHECK_TIMEOUT: ${{ inputs.timeout }}
        HANGCHECK_OPTIONS: ${{ inputs.options }}
      # With `exec`, the signal that cancels a job reaches hangcheck, which then saves a report.
      run: |
        printf '%s\n' "$HANGCHECK_RUN" >"$RUNNER_TEMP/hangcheck-step.sh"
        read -r -d '' -a options <<<"$HANGCHECK_OPTIONS" || true
        exec "$RUNNER_TEMP/hangcheck/bin/hangcheck" run --out "$RUNNER_TEMP/hangcheck-reports" \
          ${HANGCHECK_STALL:+"--stall=$HANGCHECK_STALL"} \
          ${HANGCHECK_TIMEOUT:+"--timeout=$HANGCHECK_TIMEOUT"} \
          "${options[@]}" -- bash -eo pipefail "$RUNNER_TEMP/hangcheck-step.sh"
    - if: always() && steps.install.outputs.reports
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.install.outputs.reports }}
        if-no-files-found: ignore
        overwrite: true
