# The upgrade gate. To use it in your project, copy this file and the Makefile's `leg-` targets,
# and make `gate` the one required check.
name: Upgrade gate

on:
  schedule:
    - cron: "17 3 * * 1"
  # Every pull request, Dependabot's among them: a required check has to run on all of them.
  pull_request:
  # The GPU leg sees a change once it is merged.
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  cpu:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        # The newest packages need the newest Python that Paddle supports: the Makefile's
        # PYTHON_LATEST.
        include:
          - { leg: pinned, python: "3.11" }
          - { leg: oldest, python: "3.10" }
          - { leg: latest, python: "3.13" }
          - { leg: prerelease, python: "3.13" }
    env:
      LEG: ${{ matrix.leg }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: make "leg-$LEG"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: leg-${{ matrix.leg }}
          path: build/${{ matrix.leg }}.json

  cuda:
    # Set the repository variable GPU_RUNNER to a GPU runner's label to turn this on.
    # It runs only what is on main. That alone does not protect the runner: a pull request runs its
    # own copy of this file, and can delete the condition. So put the runner in a runner group whose
    # workflow access is limited to OWNER/REPO/.github/workflows/gate.yml@refs/heads/main.
    # docs/gate.md says what to do where GitHub does not offer that setting.
    if: ${{ vars.GPU_RUNNER != '' && github.ref == 'refs/heads/main' }}
    runs-on: ${{ vars.GPU_RUNNER }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make leg-cuda test-cuda
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: leg-cuda
          path: build/cuda.json

  gate:
    needs: [cpu, cuda]
    if: ${{ always() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v7
        with:
          pattern: leg-*
          merge-multiple: true
      # Merging reports needs none of the frameworks.
      - run: pip install --no-deps . && pip install jinja2 msgspec packaging
      - name: Merge the reports; one that is missing or failed fails the gate
        env:
          CUDA: ${{ needs.cuda.result != 'skipped' && 'cuda.json' || '' }}
        run: |
          legs=(pinned.json oldest.json latest.json prerelease.json ${CUDA:+"$CUDA"})
          pytest-convert report "${legs[@]}" -o compatibility.html
          pytest-convert report "${legs[@]}" --check >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ needs.cpu.result != 'success' || needs.cuda.result == 'failure' }}
        run: exit 1
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: compatibility
          path: compatibility.html
