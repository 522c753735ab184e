"""A step's output for `--verbose`: like its log, only the start and the end of a flood."""

from dataclasses import dataclass, field

from builder.pipeline.log_file import KEPT_BYTES, left_out_line

_END_BYTES = 64 << 10
_PIECE = 4 << 10


@dataclass
class Echo:
    label: str
    _shown: int = 0
    """With the labels, which can be most of it."""
    _held: int = 0
    _end: bytearray = field(default_factory=bytearray)

    def take(self, text: bytes) -> list[str]:
        """The lines to show now. A cluster's log comes in one piece, so the limit may fall inside `text`."""
        lines, at = [], 0
        while at < len(text) and self._shown < KEPT_BYTES:
            end = text.find(b"\n", at + _PIECE, at + _END_BYTES) + 1 or at + _END_BYTES
            shown = self._labelled(text[at:end])
            self._shown += sum(map(len, shown))
            lines += shown
            at = end
        if rest := text[at:]:
            if not self._held:
                lines.append(f"{self.label}: too much output; its end follows when the step ends")
            self._held += len(rest)
            self._end += rest
            del self._end[:-_END_BYTES]
        return lines

    def end(self) -> list[str]:
        """The lines that were held back until the step ended."""
        end = bytes(self._end)
        if self._held == len(end):
            return self._labelled(end)
        end = end[end.find(b"\n", 0, _PIECE) + 1 :]
        return [f"{self.label} | {left_out_line(self._held - len(end))}", *self._labelled(end)]

    def _labelled(self, text: bytes) -> list[str]:
        lines = text.decode(errors="replace").splitlines()
        return [f"{self.label} | {line}" for line in lines if line.strip()]
