"""The built-in models, gathered from the files in `architectures`."""

import importlib
import pkgutil
from functools import cache

from edgecnn.models import architectures
from edgecnn.models.base import Architecture


@cache
def registry() -> dict[str, Architecture]:
    files = pkgutil.iter_modules(architectures.__path__, f"{architectures.__name__}.")
    return {
        model.name: model for file in files for model in importlib.import_module(file.name).MODELS
    }
