"""A mypy plugin that checks NumPy's indexing without tracking ranks.

NumPy 2.6 gives `ndarray.__getitem__` about 70 overloads, and mypy tries them all again at each
level of nesting, so `a[b[c]]` takes minutes. Our arrays declare no rank, so little is lost.
"""

from collections.abc import Callable

from mypy.nodes import Decorator, OverloadedFuncDef
from mypy.plugin import ClassDefContext, Plugin


def _keep_general_overloads(context: ClassDefContext) -> None:
    for method in context.cls.defs.body:
        if isinstance(method, OverloadedFuncDef) and method.name == "__getitem__":
            method.items = method.unanalyzed_items = [
                item
                for item in method.unanalyzed_items
                if isinstance(item, Decorator) and item.func.arguments[0].type_annotation is None
            ]


class Indexing(Plugin):
    def get_customize_class_mro_hook(self, name: str) -> Callable[[ClassDefContext], None] | None:
        # The only hook that sees a class before its body is analysed.
        return _keep_general_overloads if name == "numpy.ndarray" else None


def plugin(version: str) -> type[Plugin]:
    return Indexing
