site_name: cnntrans_tf
use_directory_urls: false  # So that site/index.html opens without a server.
strict: true
exclude_docs: "*.py"
hooks: [docs/command_help.py]

theme:
  name: readthedocs
  highlightjs: false  # It would load from the network.
  navigation_depth: 3
extra_css: [wrapping.css]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            separate_signature: true
            merge_init_into_class: true
            members_order: source
            filters: ["!^_"]
            docstring_section_style: list
            # A method's options are described where they need it, and its types are in the source.
            docstring_options: {warnings: false}

nav:
  - index.md
  - tutorial.md
  - How-to:
      - how-to/backbones.md
      - how-to/scores.md
      - how-to/few-labels.md
      - how-to/languages.md
      - how-to/pairs.md
      - how-to/several-labels.md
      - how-to/numbers.md
      - how-to/other-columns.md
      - how-to/searching.md
      - how-to/comparing.md
      - how-to/explaining.md
      - how-to/distilling.md
      - how-to/keras.md
      - how-to/keras-tuner.md
      - how-to/serving.md
      - how-to/in-service.md
      - how-to/embedding.md
      - how-to/offline.md
      - how-to/scale.md
  - Reference:
      - reference/commands.md
      - reference/python.md
      - reference/heads.md
      - reference/data.md
      - reference/labels.md
      - reference/files.md
  - Background:
      - background/architecture.md
      - background/methods.md
      - background/papers.md
      - background/benchmarks.md
      - background/glossary.md
