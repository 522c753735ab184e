rules:
  unpinned-uses:
    config:
      policies:
        # These three of GitHub's own actions are named by tag; all others by commit.
        actions/cache/*: ref-pin
        actions/deploy-pages: ref-pin
        actions/upload-pages-artifact: ref-pin
        "*": hash-pin
  # It asks for `uses: $/...`, which actionlint 1.7.12 refuses.
  self-repository:
    disable: true
