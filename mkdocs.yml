site_name: Banach
strict: true
theme:
  name: readthedocs
  highlightjs: false
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            members_order: source
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false
            filters: ["!^_"]
