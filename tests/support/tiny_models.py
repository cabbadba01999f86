"""Real ONNX models, small enough to reason about: each word adds fixed amounts to the output."""

import json

import numpy as np
from onnx import TensorProto, helper, numpy_helper


def write_model(folder, words, labels=None, **config):
    """With `labels` a classifier, which sums its words' rows. Without, an encoder."""
    width = len(next(iter(words.values())))
    table = np.array([[0] * width, *words.values()], dtype=np.float32)
    nodes = [helper.make_node("Gather", ["table", "input_ids"], ["tokens"])]
    if labels:
        nodes.append(helper.make_node("ReduceSum", ["tokens"], ["logits"], axes=[1], keepdims=0))
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["batch", "tokens"])],
        [helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, None)],
        [numpy_helper.from_array(table, "table")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=8)
    vocabulary = {word: number for number, word in enumerate(["[UNK]", *words])}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
    }
    folder.mkdir()
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    config["id2label"] = dict(enumerate(labels or ()))
    (folder / "config.json").write_text(json.dumps(config))
    return folder
