rules:
  unpinned-uses:
    config:
      policies:
        # These two of GitHub's own actions are named by tag; all others by commit.
        actions/cache/*: ref-pin
        actions/upload-pages-artifact: ref-pin
        "*": hash-pin
