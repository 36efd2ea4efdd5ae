from edgecnn.backends.base import Backend, Written, plain_ends
from edgecnn.graph.serialize import OnnxWriter


class EvaluatorBackend(Backend):
    runtime = "evaluator"

    def write(self, graph, plan, folder):
        (folder / "graph.pb").write_bytes(OnnxWriter(graph).write().SerializeToString())
        return Written(*plain_ends(graph), ())


BACKEND = EvaluatorBackend
