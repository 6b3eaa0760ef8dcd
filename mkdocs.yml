site_name: dubito
site_description: A prediction for any table, and how sure it is.
theme:
  name: readthedocs
  highlightjs: false
validation:
  anchors: warn
  omitted_files: warn
nav:
  - Home: index.md
  - Ten-minute tutorial: tutorial.md
  - Reading the uncertainty: diagnostics.md
  - The target's shape: targets.md
  - What kind of data do you have?: observations.md
  - Rows in time: time.md
  - Rows at places: places.md
  - Nearby and unfamiliar rows: nearby-rows.md
  - From a prediction to a decision: decisions.md
  - From a fit to a sign-off: sign-off.md
  - Priors, likelihoods and methods: models.md
  - How to choose: choosing.md
  - The network's size: sizes.md
  - Input rules and limits: tables.md
  - Large tables and long runs: large.md
  - Running a model anywhere: running-anywhere.md
  - A term of your own: terms.md
  - Reference: reference.md
  - Model files: model-files.md
  - The papers: papers.md
  - The network of Theorem 1: construction.md
  - Studies: studies.md
  - Benchmarks: benchmarks.md
  - Architecture: architecture.md
