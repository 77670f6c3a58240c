"""onnxruntime as a baseline for prediction latency."""

from collections.abc import Callable
from typing import Any

import onnxruntime
import skl2onnx

from rustforest.export import to_onnx

from .datasets import TrainTestSplit
from .harness import THREAD_COUNT


def create_onnx_predictors(
    sklearn_forest: Any, converted_forest: Any, split: TrainTestSplit
) -> dict[str, Callable[[Any], Any]]:
    """Return a predict function for each exporter, on one thread and on all."""
    options = {"zipmap": False} if split.is_classification else None
    onnx_models = {
        "rustforest": to_onnx(converted_forest),
        "skl2onnx": skl2onnx.to_onnx(sklearn_forest, split.X[:1], options=options),
    }
    return {
        f"onnxruntime, {exporter} on {thread_count}": create_session_predictor(
            onnx_model, thread_count
        )
        for exporter, onnx_model in onnx_models.items()
        for thread_count in sorted({1, THREAD_COUNT})
    }


def create_session_predictor(onnx_model: Any, thread_count: int) -> Callable[[Any], Any]:
    session_options = onnxruntime.SessionOptions()
    session_options.intra_op_num_threads = thread_count
    session = onnxruntime.InferenceSession(onnx_model.SerializeToString(), session_options)
    # The last output holds the probabilities or the regression values.
    output_names = [session.get_outputs()[-1].name]
    return lambda X: session.run(output_names, {"X": X})[0]
