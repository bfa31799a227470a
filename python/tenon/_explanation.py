import html
import json
from pathlib import Path
from typing import Any

from tenon._files import PathLike
from tenon._output import write_whole


class Page:
    """An answer that prints as text, and shows as HTML in a notebook."""

    def html(self) -> str:
        """One self-contained page."""
        raise NotImplementedError

    def save_html(self, path: PathLike) -> None:
        write_whole(Path(path), self.html())

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        # A frame keeps the page's style from the notebook's.
        style = "width: 100%; height: 48em; border: 0"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self.html())}"></iframe>'


class Explanation(Page):
    """Why two results of one op differ."""

    def __init__(self, figures: str, text: str, page: str) -> None:
        self._figures, self._text, self._page = figures, text, page
        answer = self.as_dict()
        self.verdict: str = answer["verdict"]
        self.causes: list[str] = answer["causes"]
        self.closer: str = answer["closer"]
        self.reproduced: bool = answer["reproduced"]
        self.proved: bool = answer["proved"]
        self.advice: str = answer["advice"]
        self.tolerance: dict[str, float] = answer["tolerance"]

    def as_dict(self) -> dict[str, Any]:
        """All that `tenon explain --json` prints."""
        return dict(json.loads(self._figures))

    def html(self) -> str:
        return self._page

    def __str__(self) -> str:
        return self._text.rstrip()
