site_name: llmguide
site_description: A language model's checked plan as reward shaping for Stable-Baselines3
strict: true
use_directory_urls: false
validation:
  omitted_files: warn
  anchors: warn
extra_css: [manual.css]
theme:
  name: readthedocs
  highlightjs: false
markdown_extensions:
  - pymdownx.superfences
  - pymdownx.highlight: { noclasses: true }
  - toc: { permalink: true, toc_depth: 3 }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            separate_signature: true
            filters: ["!^_"]
exclude_docs: |
  *.py
  __pycache__/
nav:
  - Start: index.md
  - concepts.md
  - How to:
      - Guide an env from one sentence: from-description.md
      - Guide your SB3 script: sb3.md
      - Guide your own training loop: other-loops.md
      - Train: training.md
      - DQN, SAC and hindsight replay: replay.md
      - Memory and action masks: memory-and-masks.md
      - A policy with memory for grids: grid-memory.md
      - The plan as a teacher: imitation.md
      - Guide your own env: own-env.md
      - Wrappers and spaces: wrappers.md
      - Audit it: audit.md
      - Run a study: studies.md
      - Tune it: tuning.md
      - Add your own method: own-method.md
      - Watch its runs: watching.md
      - Checkpoints and saved models: checkpoints.md
      - Export a policy: export.md
      - Read its report: report.md
      - Success and held-out levels: success.md
      - Choose a model: models.md
      - Play Crafter: crafter.md
      - Play Crafter from pixels: crafter-pixels.md
      - Use PDDL: pddl.md
      - Try a model's other roles: roles.md
      - Train a text agent: text.md
      - A text agent from your own logs: text-logs.md
      - Work in notebooks: notebooks.md
  - Reference:
      - api.md
      - commands.md
      - shaping.md
      - planners.md
      - levels.md
      - formats.md
      - guarantees.md
  - Results:
      - From one sentence: results-described.md
      - Grid levels: results.md
      - The whole of BabyAI: results-babyai.md
      - The recipe: results-training.md
      - Planners: results-planners.md
      - Other envs: results-own.md
      - Crafter: results-crafter.md
      - Other roles: results-roles.md
      - Text tasks: results-text.md
      - speed.md
  - changelog.md
  - references.md
  - CONTRIBUTING.md
