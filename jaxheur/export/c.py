"""Export to C99."""

from jaxheur.export import self_test as selftest
from jaxheur.export.c_header import format_header
from jaxheur.export.c_source import format_source
from jaxheur.export.float32 import lower_to_float32
from jaxheur.export.names import to_identifier
from jaxheur.export.provenance import BLANK_SIGNATURE
from jaxheur.export.result import SKIPPED, Export, finish_export
from jaxheur.export.vectors import build_vectors
from jaxheur.files import PathLike
from jaxheur.models.cost import estimate_graph_cost
from jaxheur.models.data import TableLike
from jaxheur.models.model import Model


def export_c(
    model: Model,
    folder: PathLike,
    name: str = "model",
    inputs: TableLike | None = None,
    self_test: bool = True,
    *,
    force: bool = False,
) -> Export:
    """Write NAME.h and NAME.c, with test vectors and a self-test program.

    The self-test runs first, if there is a C compiler. If it fails, nothing is written.

    Args:
        name: any text. It is made into a C identifier.
        inputs: a record for the test vectors. By default, random inputs in the training range.
        force: also replace files that are not unedited exports of the same `name`.
    """
    stem, graph = to_identifier(name), lower_to_float32(model)
    vectors = build_vectors(model, inputs)
    files = {
        f"{stem}.h": format_header(graph, stem, model.kind),
        f"{stem}.c": format_source(graph, stem),
        f"{stem}_vectors.h": selftest.format_vectors(stem, vectors),
        f"{stem}_selftest.c": selftest.format_program(stem, graph.has_state),
    }
    errors = selftest.run_program(files) if self_test else SKIPPED
    contents = {file: f"{text}\n/* {BLANK_SIGNATURE} */\n".encode() for file, text in files.items()}
    description = f"Cost: {estimate_graph_cost(graph)}."
    return finish_export(
        model, folder, contents, description, vectors, errors, model_name=name, force=force
    )
