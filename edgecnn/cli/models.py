from dataclasses import asdict

from edgecnn.cli.command import command
from edgecnn.cli.terminal import Terminal, table
from edgecnn.core.errors import importing


@command
def main(terminal: Terminal) -> None:
    """List the built-in models."""
    with importing("export"):
        from edgecnn.models.loading import OWN_MODELS
        from edgecnn.models.registry import registry
        from edgecnn.models.summary import summarise

    models = [summarise(model) for model in registry().values()]
    rows = (
        (
            model.name,
            model.idea,
            model.weights,
            "×".join(map(str, model.input_shape[1:])),
            f"{model.parameters:,}",
            f"{model.macs / 1e6:,.1f} M",
        )
        for model in models
    )
    terminal.result(
        list(map(asdict, models)),
        table(("model", "idea", "weights", "input", "parameters", "MACs"), rows, right=3),
        OWN_MODELS,
    )
