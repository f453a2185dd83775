"""A linear layer on ONNX Runtime, for the heads.

thinc's product is three times slower. NumPy's starts threads that compete with the encoder's.
"""

from functools import cache
from typing import Any

import numpy as np

from .onnx_backend import open_serial_session

# A wheel lacks the onnx package, so this is the serialized form of:
#   <ir_version: 10, opset_import: ["" : 21]>
#   linear (float[] rows, float[] weight, float[] bias) => (float[] outputs)
#   { outputs = Gemm<transB=1>(rows, weight, bias) }
_GRAPH = (
    b'\x08\n:{\n4\n\x04rows\n\x06weight\n\x04bias\x12\x07outputs"\x04Gemm*\r\n\x06transB\x18\x01'
    b"\xa0\x01\x02:\x00\x12\x06linearZ\x0c\n\x04rows\x12\x04\n\x02\x08\x01Z\x0e\n\x06weight\x12\x04"
    b"\n\x02\x08\x01Z\x0c\n\x04bias\x12\x04\n\x02\x08\x01b\x0f\n\x07outputs\x12\x04\n\x02\x08\x01B"
    b"\x04\n\x00\x10\x15"
)


def apply_linear(rows: Any, weight: Any, bias: Any) -> Any:
    """Return `rows @ weight.T + bias`, on this thread. No row's result depends on the others."""
    # A single row would get a kernel that rounds differently.
    padded = np.repeat(rows, 2, axis=0) if len(rows) == 1 else rows
    (outputs,) = _get_session().run(None, {"rows": padded, "weight": weight, "bias": bias})
    return outputs[: len(rows)]


@cache
def _get_session() -> Any:
    return open_serial_session(_GRAPH)
