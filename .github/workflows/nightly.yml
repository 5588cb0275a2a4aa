# Runs matrix.yaml every night, and fails only for a new regression.
name: nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

# Only one run goes at a time, so that each can use the previous one as its baseline.
concurrency:
  group: nightly
  cancel-in-progress: false

jobs:
  nightly:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"

      # A cache is never overwritten, so each night saves under a new key and restores the newest.
      - name: Restore the earlier nights
        uses: actions/cache/restore@v4
        with:
          path: results
          key: nights-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: nights-

      - name: Run, compare and bisect
        env:
          INFERMATRIX_WEBHOOK: ${{ secrets.INFERMATRIX_WEBHOOK }}
        run: |
          python -m pip install nox
          nox -s nightly -- --keep 30 --out "$RUNNER_TEMP/reports"

      # Save after a regression too, or the next night would report it again.
      - name: Save the nights
        if: ${{ !cancelled() }}
        uses: actions/cache/save@v4
        with:
          path: results
          key: nights-${{ github.run_id }}-${{ github.run_attempt }}

      - name: Show the summary
        if: ${{ !cancelled() }}
        run: |
          if [ -f "$RUNNER_TEMP/reports/summary.md" ]; then
            cat "$RUNNER_TEMP/reports/summary.md" >> "$GITHUB_STEP_SUMMARY"
          fi

      - name: Keep the reports
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: reports-${{ github.run_attempt }}
          path: ${{ runner.temp }}/reports
