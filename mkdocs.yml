site_name: cfl-envs
site_description: A benchmark for federated learning over wireless networks
theme: readthedocs
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - Topology:
      - topology.md
      - topology-model.md
      - topology-agents.md
      - link-selectors.md
  - UAV collection:
      - uav.md
      - uav-model.md
      - uav-agents.md
  - Experiments:
      - scoring.md
      - studies.md
      - training.md
      - vector-envs.md
      - multi-agent.md
      - watching.md
  - Your own world:
      - datasets.md
      - models.md
      - sites-and-traces.md
  - Results:
      - leaderboard.md
      - reproduction.md
      - performance.md
  - architecture.md
