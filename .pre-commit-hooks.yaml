- id: alt-text
  name: images have alt text
  entry: hf-caption alt --check
  language: python
  files: (?i)\.(x?html|htm|md|markdown|mdx)$
