package-name: tiny
source-code: source
license: MIT
comment: About the package.
warning: Slow on boards.
versions:
  - version: 0.9
    comment: Never released.
    warning: Do not use it.
