"""The one flow that all designs go through: alkaid's adder graphs, then Yosys.

fwgen's own Verilog has one type a tensor, which would cost HGQ2 its width for each channel.
Each matrix is built once. Where one feeds the next, so are the ReLU and rounding between them.
"""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from alkaid.codegen.rtl.verilog import comb_logic_gen
from alkaid.codegen.rtl.verilog.lookup import lookup_source
from alkaid.trace import FVArray, trace

from fwgen.errors import CheckError
from fwgen.graph import Arrays, Clip, Dense, Graph, Node, Quantize, evaluate
from fwgen.rtl.tools import yosys
from fwgen.rtl.tools.netlist import Module
from fwgen.tools.cache import cached
from fwgen.tools.files import digest

_SCRIPT = (
    yosys.QUICK_MAPPING,
    f"{yosys.SYNTHESIS} -top top -flatten",
    "tee -q -o cells.json stat -json",
)


@dataclass(frozen=True)
class Matrix:
    name: str
    weights: np.ndarray
    bias: np.ndarray
    # Three rows: the sign, integer and fraction bits of each input.
    bits: np.ndarray
    # The matrix that gives the inputs, if one does, and what happens to them on the way.
    after: str | None
    relu: bool
    rounding: str
    saturates: bool
    # Some inputs, and the trained model's own results for them.
    x: np.ndarray
    y: np.ndarray


def link(graph: Graph, node: Node) -> tuple[str | None, bool]:
    """The matrix that feeds this one directly, if any, and whether through a ReLU."""
    x, relu = graph[node.inputs[0]], False
    while isinstance(x.op, Clip | Quantize):
        x, relu = graph[x.inputs[0]], relu or isinstance(x.op, Clip)
    return x.name if isinstance(x.op, Dense) else None, relu


def matrices_of(graph: Graph, probes: Arrays) -> list[Matrix]:
    values = evaluate(replace(graph, outputs={n.name: n.name for n in graph.nodes}), probes)
    matrices = []
    for node in graph.nodes:
        if isinstance(op := node.op, Dense):
            x = graph[node.inputs[0]]
            fixed = x.type.exact
            bits = np.array([fixed.signed, fixed.integer - fixed.signed, fixed.fraction])
            rounding = "TRN" if getattr(x.op, "floor", False) else "RND_CONV"
            inputs = (bits[:, None].repeat(len(op.weights), 1), *link(graph, node), rounding, True)
            seen = values[x.name], values[node.name]
            matrices.append(Matrix(node.name, op.weights, op.bias, *inputs, *seen))
    return matrices


def _quantized(x: Any, matrix: Matrix) -> Any:
    """alkaid's own saturation compares by subtracting, where a look at the upper bits will do."""
    signed, integer, fraction = matrix.bits
    if matrix.rounding == "RND":
        # Ahead of the ReLU, the half step joins the bias and costs nothing.
        x = x + 2.0 ** -(fraction + 1) * (fraction < x.kif[2])
    if matrix.relu and not matrix.saturates and not signed.any():
        # In two steps, alkaid 0.8.2 can take the wrong bit for a result of one bit. It also
        # leaves a constant as it is, where no bit is left to hold it.
        return x.relu(integer, fraction) * (integer + fraction > 0).astype(float)
    x = x.relu() if matrix.relu else x
    rounding = "RND_CONV" if matrix.rounding == "RND_CONV" else "TRN"
    if not matrix.saturates or signed.any() or not matrix.relu:
        return x.quantize(*matrix.bits, "SAT" if matrix.saturates else "WRAP", rounding)
    top = np.maximum(x.kif[1], integer) + (rounding != "TRN")
    x = x.quantize(0, top, fraction, "WRAP", rounding)
    over = x.quantize(0, top, -integer).to_bool()
    return np.where(over, 2.0**integer - 2.0**-fraction, x.quantize(*matrix.bits))


def circuit(matrices: Sequence[Matrix]) -> Any:
    """All matrices as one combinational circuit, checked against the model that they came from."""
    results: dict[str, Any] = {}
    ports = {m.name: FVArray.from_kif(*m.bits) for m in matrices if m.after is None}
    for matrix in matrices:
        x = _quantized(results[matrix.after], matrix) if matrix.after else ports[matrix.name]
        results[matrix.name] = x @ matrix.weights + matrix.bias
    firsts = [m for m in matrices if m.after is None]
    lasts = [m for m in matrices if all(other.after != m.name for other in matrices)]
    logic = trace(
        np.concatenate(list(ports.values())), np.concatenate([results[m.name] for m in lasts])
    )

    def first_positions(arrays: list[np.ndarray]) -> np.ndarray:
        return np.hstack([a.reshape(len(a), -1, a.shape[-1])[:, 0] for a in arrays], dtype=float)

    got = logic.predict(first_positions([m.x for m in firsts]), n_threads=1)
    if not np.allclose(got, first_positions([m.y for m in lasts]), rtol=1e-6, atol=1e-6):
        raise CheckError("The circuit does not compute what the trained model does.")
    return logic


def synthesised_luts(logic: Any) -> int:
    cells = (files("alkaid.codegen.rtl.verilog") / "source").iterdir()
    sources = {cell.name: cell.read_text() for cell in cells}
    sources["top.v"] = comb_logic_gen(logic, "top") + lookup_source([logic])
    script = [*(f"read_verilog -sv -defer {name}" for name in sorted(sources)), *_SCRIPT]

    def synthesise(entry: Path) -> None:
        with yosys.scripted(sources, script, yosys.DEFAULT_TIMEOUT_S) as folder:
            (entry / "cells.json").write_bytes((folder / "cells.json").read_bytes())

    entry = cached("firmware-benchmark", digest(*script, sources["top.v"]), synthesise)
    counts = Counter(json.loads((entry / "cells.json").read_bytes())["design"]["num_cells_by_type"])
    del counts["$scopeinfo"]
    return Module(counts, {}, {}).area["lut"]
