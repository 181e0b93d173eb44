name: Long checks

on:
  schedule:
    - cron: "43 2 * * 6"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 150
    strategy:
      fail-fast: false
      matrix:
        target: [slow, opsets, seeds, corpus, verdicts, gate, direct, repairs, models, routes, shipping, speed]
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          fetch-depth: 0 # `make speed` times release 0.2.0 too.
      - uses: actions/setup-python@v6
        with:
          # The last one is the default. Paddle-Lite's wheels stop at 3.10.
          python-version: |
            3.10
            3.11
      - run: make "$TARGET"

  # constraints.txt has pins of its own for the oldest Python that the README promises.
  oldest-python:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.10"
      - run: make zoo
