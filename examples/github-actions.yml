# Save this as .github/workflows/warpcheck.yml. It expects warpcheck's source in tools/warpcheck, as a submodule.
name: warpcheck
on: [push, pull_request]

permissions:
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

      - id: cache
        uses: actions/cache@v4
        with:
          path: ~/.cargo/bin/warpcheck
          key: warpcheck-${{ hashFiles('tools/warpcheck/**') }}
      - if: steps.cache.outputs.cache-hit != 'true'
        run: cargo install --locked --path tools/warpcheck

      - run: warpcheck build --install-toolchain -- cmake -B out
      - run: warpcheck build -- cmake --build out
      - run: warpcheck check --baseline baseline.json --sarif out/report.sarif --junit out/report.xml --html out/report.html -- ctest --test-dir out

      - if: ${{ !cancelled() && hashFiles('out/report.sarif') != '' }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: out/report.sarif
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: warpcheck
          path: out/report.*
