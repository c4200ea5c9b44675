site_name: nonmarkov
site_description: Reinforcement learning when the state is not Markov
use_directory_urls: false
exclude_docs: hooks.py
hooks: [docs/hooks.py]
validation:
  omitted_files: warn
  anchors: warn
theme:
  name: readthedocs
  highlightjs: false
markdown_extensions:
  - tables
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            members_order: source
            filters: ["!^_"]
nav:
  - index.md
  - Tutorials: [tutorial-model.md, tutorial-environment.md, tutorial-log.md, your-own.md]
  - Inputs: [processes.md, states.md, pomdp-format.md, log-format.md]
  - With tables: [checking.md, discovery.md, planning.md, pomdp-bounds.md]
  - Without tables: [environments.md, logs.md]
  - Learning: [learning.md, agents.md, report.md, long-runs.md, sweeps.md]
  - Huge action spaces: [digits.md, learning-in-digits.md, aggregation.md]
  - Reference: [cli.md, api.md, formats.md, limits.md, theory.md, benchmarks.md, architecture.md]
