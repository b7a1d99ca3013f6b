# Copy this to .github/workflows/ in your project.
name: Robustness

on: pull_request

permissions:
  contents: read
  pull-requests: write # for the comment

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          submodules: true
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"

      - name: Keep the models and their scores between runs
        uses: actions/cache@v4
        with:
          path: |
            ~/.cache/huggingface
            ~/.cache/robustqa
          key: robustqa-${{ github.run_id }}
          restore-keys: robustqa-

      # robustqa is a submodule here. OWNER/REPOSITORY@COMMIT names a copy of it on GitHub.
      - uses: ./vendor/robustqa
        with:
          suite: evaluation/suite.toml
          baseline: evaluation/baseline.json
          max-drop: 1

      - name: Comment on the pull request
        # A fork's token cannot write. Its report is in the step summary.
        if: ${{ !cancelled() && hashFiles('robustqa-gate/comment.md') != '' && github.event.pull_request.head.repo.full_name == github.repository }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: gh pr comment "$NUMBER" --body-file robustqa-gate/comment.md --edit-last --create-if-none

      - name: Keep the run and the reports
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: robustqa-gate
          path: robustqa-gate
