name: MarkupSafe
license: BSD-3-Clause
versions:
  "3.0.4": {sha256: "2e9ad7dd851bf45fab9f75cbff4cb493fee9979e8d8c7c9c3ee119022518edd6"}
test:
  suite: true
  imports: [markupsafe._speedups]
  run: python -c "from markupsafe._speedups import _escape_inner as escape; assert escape('<é>') == '&lt;é&gt;'"
