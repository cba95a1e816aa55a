# The same checks as CI, with the pinned tools of .venv.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, mypy and import layers
        entry: make lint
        language: system
        types: [python]
        pass_filenames: false
