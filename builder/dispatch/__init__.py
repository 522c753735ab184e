"""The one owner of "get me a wheel of X".

    cli ─▶ request ─▶ wheels ─┬─ names        a name: its recipe, or none ───┐
                              ├─ checkout     a path: a recipe is made up ───┼─▶ queue ─▶ executor ─▶ building
                              └─ application  a file: what lacks a wheel ────┘                        │  port
                                     │                                                                ▼
                              requirements.loop ◀─ requirements.of_a_job ◀─ dispatcher ◀─ Supplier ─ pipeline

The circle at the bottom is real: a build needs requirements, and a requirement may need a build. It goes
through one protocol, `pipeline.run.Supplier`, and every other arrow points down.
"""
