"""From a float graph and images to scales and integer weights."""

from collections.abc import Sequence

from edgecnn.calibration.correct import corrected_layers
from edgecnn.calibration.effort import Effort
from edgecnn.calibration.gradients import Measure
from edgecnn.calibration.ranges import covering_scales
from edgecnn.calibration.scheme import Quantisation, Scheme
from edgecnn.calibration.search import nearest, search
from edgecnn.calibration.sensitivity import Site, noise_sites
from edgecnn.calibration.statistics import observe
from edgecnn.calibration.trial import Form
from edgecnn.calibration.unseen import excited
from edgecnn.core.arrays import Array
from edgecnn.graph.core import Graph


class Calibrator:
    """Chooses all the numbers when it is made. They belong to `graph` and `scheme`, which compute
    what the ones given do. `opened` is a form with more operators that equalises better."""

    def __init__(
        self,
        graph: Graph,
        scheme: Scheme,
        images: Sequence[Array],
        effort: Effort,
        measure: Measure,
        generated: bool = False,
        opened: Form | None = None,
    ) -> None:
        self._images, self._effort, self._measure = images, effort, measure
        form = Form(graph, scheme)
        if effort.equalise:
            self._images = excited(graph, images, measure) if generated else images
            chosen = search(form, opened, self._images, effort, measure, generated)
            form, self._quantisation = chosen.form, chosen.quantisation
        else:
            extents = observe(graph, dict.fromkeys(scheme.tensors, ()), images, "Calibrating")
            self._quantisation = nearest(form, covering_scales(scheme, extents))
        self.graph, self.scheme = form.graph, form.scheme

    def quantise(self, part: Scheme | None = None) -> Quantisation:
        """For the whole scheme, or with the weights rounded anew for a part of it."""
        if part is None:
            return self._quantisation
        graph, effort = self.graph, self._effort
        tensors = {name: self._quantisation.tensors[name] for name in part.tensors}
        if not effort.weights:
            return nearest(Form(graph, part), tensors)
        sample = self._images[: effort.weights]
        return Quantisation(tensors, corrected_layers(graph, part, tensors, sample, effort))

    def sites(self, quantisation: Quantisation) -> list[Site]:
        sample, corrected = self._images[-self._effort.diagnose :], bool(self._effort.weights)
        return noise_sites(self.graph, self.scheme, quantisation, sample, self._measure, corrected)
