"""From a float graph and images to scales and integer weights."""

from collections.abc import Sequence

from edgecnn.calibration.correct import corrected_layers
from edgecnn.calibration.effort import Effort
from edgecnn.calibration.gradients import Measure, Probe
from edgecnn.calibration.ranges import covering_scales
from edgecnn.calibration.scheme import Form, Quantisation, Scheme
from edgecnn.calibration.search import Opener, nearest, search
from edgecnn.calibration.sensitivity import Site, noise_sites
from edgecnn.calibration.statistics import observe
from edgecnn.calibration.unseen import excited
from edgecnn.core.arrays import Feed


class Calibrator:
    """Chooses all the numbers when it is made. They belong to its `form`, which computes what the
    one given does. `opened` gives forms with more operators, which equalise better."""

    def __init__(
        self,
        form: Form,
        images: Sequence[Feed],
        effort: Effort,
        measure: Measure,
        generated: bool = False,
        opened: Opener = lambda only: None,
    ) -> None:
        self._images, self._effort, self._measure = images, effort, measure
        graph, scheme = form
        if effort.equalise:
            self._images = excited(graph, images, measure) if generated else images
            chosen = search(form, opened, Probe(self._images, measure), effort, generated)
            form, self._quantisation = chosen.form, chosen.quantisation
        else:
            extents = observe(graph, dict.fromkeys(scheme.tensors, ()), images, "Calibrating")
            self._quantisation = nearest(form, covering_scales(scheme, extents))
        self.form = form

    def quantise(self, part: Scheme | None = None) -> Quantisation:
        """For the whole scheme, or with the weights rounded anew for a part of it."""
        if part is None:
            return self._quantisation
        form, effort = Form(self.form.graph, part), self._effort
        tensors = {name: self._quantisation.tensors[name] for name in part.tensors}
        if not effort.weights:
            return nearest(form, tensors)
        sample = self._images[: effort.weights]
        return Quantisation(tensors, corrected_layers(form, tensors, sample, effort))

    def sites(self, quantisation: Quantisation) -> list[Site]:
        sample, corrected = self._images[-self._effort.diagnose :], bool(self._effort.weights)
        return noise_sites(self.form, quantisation, Probe(sample, self._measure), corrected)
