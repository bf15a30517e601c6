site_name: jaxheur
theme:
  name: readthedocs
  highlightjs: false
nav:
  - index.md
  - Tutorials: [tutorial-research.md, tutorial-control.md, tutorial-log.md, tutorial-table.md]
  - From data to a model:
      [commands.md, files.md, identify.md, fit.md, report.md, export.md, model-format.md]
  - Searching: [search.md, spaces.md, constraints.md, networks.md, optimizers.md, cma-es.md, multiobjective.md, comparing.md, genetic.md, structure.md, fusion.md, checkpoints.md]
  - Measurements: [papers.md, speed.md, comparisons.md]
  - Reference: [api.md, architecture.md]
validation:
  anchors: warn
