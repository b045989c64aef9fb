# Copy this into .gitlab-ci.yml, and set its variables and your GPU runners' tag.
gpu-check:
  tags: [gpu]
  variables:
    CHECKOUT: third-party/tracer # a submodule or clone of tracer
    BASELINE: gpu-baseline.toml
    COMMAND: python train.py --steps 20
    RUNS: "5"
  script:
    - '"$CHECKOUT/ci/check" "$BASELINE" "$COMMAND" "$RUNS" tracer-reports'
  artifacts:
    when: always
    paths: [tracer-reports]
    reports:
      junit: tracer-reports/junit.xml
