version: 2
updates:
  - package-ecosystem: pip
    directory: /
    exclude-paths: [".github/legs/**"]
    schedule:
      interval: weekly
  - package-ecosystem: github-actions
    directory: /
    schedule:
      interval: monthly
