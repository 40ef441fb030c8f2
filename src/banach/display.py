"""Display in Jupyter."""

from importlib import import_module


class Displayed:
    """The one place where a lower layer reaches up to the views, and only when it is shown."""

    def _repr_html_(self) -> str:
        html: str = import_module("banach.views.pages.notebook").display(self)
        return html
