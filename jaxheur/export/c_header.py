"""NAME.h: what a caller needs to know about the model."""

import textwrap

import numpy as np

from jaxheur.export.c_source import EVAL, INIT, STEP
from jaxheur.export.c_text import INDENT, format_comment, format_file
from jaxheur.export.names import MARK, get_input_name, get_symbol_prefix, quote_for_comment
from jaxheur.models.columns import Columns
from jaxheur.models.cost import estimate_graph_cost
from jaxheur.models.graph import Graph


def format_header(graph: Graph, name: str, kind: str) -> str:
    description = [
        f"{name}: a {kind} model. {MARK}",
        "",
        "Inputs and outputs are in the units of the training data, whose ranges were:",
        *_format_ranges(get_input_name(graph), graph.inputs),
        *_format_ranges("y", graph.outputs),
        "Outside these ranges the model is untested. It does not clamp its inputs.",
        "",
        *textwrap.wrap(f"Cost: {estimate_graph_cost(graph)}.", 96),
    ]
    guard, prefix = f"JAXHEUR_{name}_H", name.upper()
    sizes = {"INPUTS": len(graph.inputs), "OUTPUTS": len(graph.outputs)}
    return format_file(
        format_comment(description),
        f"#ifndef {guard}\n#define {guard}",
        "\n".join(f"#define {prefix}_{label} {size}" for label, size in sizes.items()),
        _define_symbol_aliases(name, ["init", "step"] if graph.has_state else ["eval"]),
        '#ifdef __cplusplus\nextern "C" {\n#endif',
        *(_declare_state(graph, name) if graph.has_state else [EVAL.format(name=name) + ";"]),
        "#ifdef __cplusplus\n}\n#endif",
        f"#endif /* {guard} */",
    )


def _define_symbol_aliases(name: str, functions: list[str]) -> str:
    if (prefix := get_symbol_prefix(name)) == name:
        return ""
    aliases = [f"#define {name}_{function} {prefix}_{function}" for function in functions]
    return "\n".join(["/* A C99 linker may compare only 31 characters of a name. */", *aliases])


def _format_ranges(array: str, columns: Columns) -> list[str]:
    return [
        f"  {array}[{i}]  {quote_for_comment(str(c.label))}: {c.low:.7g} to {c.high:.7g}"
        for i, c in enumerate(columns)
    ]


def _declare_state(graph: Graph, name: str) -> list[str]:
    states = graph.state_count
    fields = [
        f"float x[{states}];",
        f"float carry[{states}]; /* what rounding has left out of x */",
    ]
    for i in np.flatnonzero(graph.delays):
        fields.append(f"float line{i}[{graph.delays[i]}]; /* the dead time of u[{i}] */")
        fields.append(f"long oldest{i};")
    period = f", every {graph.sample_period:.7g} s" if graph.sample_period else ""
    return [
        "\n".join([f"typedef struct {name}_state {{", *(INDENT + f for f in fields)])
        + f"\n}} {name}_state;",
        f"/* Set the starting state. Call this first. */\n{INIT.format(name=name)};",
        f"/* Take one sample's inputs and give its outputs. Call this once a sample{period}. */\n"
        f"{STEP.format(name=name)};",
    ]
