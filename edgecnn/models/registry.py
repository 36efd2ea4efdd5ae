"""The built-in models, gathered from the files in `architectures`."""

from functools import cache

from edgecnn.core.plugins import modules_in
from edgecnn.models.base import Architecture


@cache
def registry() -> dict[str, Architecture]:
    modules = modules_in("edgecnn.models.architectures")
    return {model.name: model for module in modules for model in module.MODELS}
