name: tracer check
description: Fails when a command's GPU work is worse than in a baseline
inputs:
  baseline:
    description: The file that `tracer baseline` wrote
    required: true
  command:
    description: The shell command to trace
    required: true
  runs:
    description: How many times to run it
    default: "5"
  reports:
    description: The folder for report.md, junit.xml and the traces
    default: tracer-reports
runs:
  using: composite
  steps:
    - shell: bash
      env:
        BASELINE: ${{ inputs.baseline }}
        COMMAND: ${{ inputs.command }}
        RUNS: ${{ inputs.runs }}
        REPORTS: ${{ inputs.reports }}
      run: '"$GITHUB_ACTION_PATH/ci/check" "$BASELINE" "$COMMAND" "$RUNS" "$REPORTS"'
