"""Public weights, downloaded into the caches that timm and torchvision use too."""

import logging
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

import torch

from edgecnn.core.errors import EdgeCNNError, option, require
from edgecnn.core.progress import stage

log = logging.getLogger(__name__)


class PublicWeights(ABC):
    @property
    @abstractmethod
    def source(self) -> str:
        """A short name for tables and manifests."""

    @abstractmethod
    def _cached(self) -> Path | None: ...

    @abstractmethod
    def _download(self) -> Path: ...

    def fetch(self) -> Path:
        """The local file. The network is used only if it is not in the cache."""
        if path := self._cached():
            return path
        try:
            with stage(f"Downloading {self.source}"):
                return self._download()
        except Exception as error:  # The HTTP clients' errors share no narrower base class.
            log.debug("The download failed.", exc_info=True)
            reason = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
            raise EdgeCNNError(
                f"Could not download the weights {self.source}: {reason}. Pass a checkpoint with "
                f"{option('weights', 'FILE')}, or use {option('weights', 'random')}, which is "
                "good for timing only."
            ) from error


@dataclass(frozen=True)
class HubWeights(PublicWeights):
    """A file in a Hugging Face repository."""

    repository: str
    filename: str = "model.safetensors"

    @property
    def source(self) -> str:
        return self.repository

    def _cached(self) -> Path | None:
        hub = require("huggingface_hub", "export")
        path = hub.try_to_load_from_cache(self.repository, self.filename)
        return Path(path) if isinstance(path, str) else None

    def _download(self) -> Path:
        hub = require("huggingface_hub", "export")
        return Path(hub.hf_hub_download(self.repository, self.filename))


@dataclass(frozen=True)
class UrlWeights(PublicWeights):
    """A file that `publisher` serves at a plain address."""

    publisher: str
    url: str
    hash_prefix: str | None = None

    @property
    def source(self) -> str:
        return f"{self.publisher}/{self._path.stem}"

    @property
    def _path(self) -> Path:
        return Path(torch.hub.get_dir(), "checkpoints", self.url.rpartition("/")[2])

    def _cached(self) -> Path | None:
        return self._path if self._path.exists() else None

    def _download(self) -> Path:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(self.url, str(self._path), self.hash_prefix, progress=False)
        return self._path


def torchvision_weights(filename: str) -> UrlWeights:
    """One of torchvision's files, whose names end in the start of their SHA-256."""
    url = f"https://download.pytorch.org/models/{filename}"
    return UrlWeights("torchvision", url, Path(filename).stem.rpartition("-")[2])
