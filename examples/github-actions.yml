# Save this as .github/workflows/warpcheck.yml. It expects warpcheck's source in tools/warpcheck, as a submodule.
name: warpcheck
on: [push, pull_request]

permissions:
  actions: read
  contents: read
  security-events: write

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true

      - uses: ./tools/warpcheck
        with:
          build: cmake -B out && cmake --build out
          test: ctest --test-dir out
          options: --baseline baseline.json
