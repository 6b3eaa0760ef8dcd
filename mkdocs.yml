site_name: dubito
site_description: Bayesian neural networks for tables.
theme:
  name: readthedocs
  highlightjs: false
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            docstring_section_style: list
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            members_order: source
            filters: ["!^_"]
validation:
  anchors: warn
  omitted_files: warn
nav:
  - Home: index.md
  - Getting started:
      - Ten-minute tutorial: tutorial.md
      - Gallery: gallery.md
      - The default model: default-model.md
      - Uncertainty and diagnostics: diagnostics.md
  - Your data:
      - The target's distribution: targets.md
      - What kind of data do you have?: observations.md
      - Rows in time: time.md
      - Rows at places: places.md
      - Nearby and unfamiliar rows: nearby-rows.md
      - Input rules and limits: tables.md
  - Using a model:
      - From a prediction to a decision: decisions.md
      - Treatment effects: effects.md
      - From a fit to a sign-off: sign-off.md
      - Large tables and long runs: large.md
      - Running a model anywhere: running-anywhere.md
  - Changing the model:
      - Priors, likelihoods and methods: models.md
      - How to choose: choosing.md
      - The network's size: sizes.md
      - A term of your own: terms.md
  - Look-up:
      - Reference: reference.md
      - Model files: model-files.md
      - Benchmarks: benchmarks.md
  - Theory:
      - The papers: papers.md
      - The network of Theorem 1: construction.md
      - Studies: studies.md
  - For developers:
      - Architecture: architecture.md
      - Internals: internals.md
