"""Converts SmolLM2 from Hugging Face's files (Llama layout, bfloat16) to a float16 GGUF file.

llama.cpp's own converter needs PyTorch and Transformers; this one needs only gguf and numpy.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

Json = dict[str, Any]
Tensor = NDArray[np.float32]

# A safetensors file starts with the length of its JSON header, as a little-endian integer of this size.
HEADER_LENGTH_BYTES = 8


def read_json(path: Path) -> Json:
    document: Json = json.loads(path.read_bytes())
    return document


def read_tensors(path: Path) -> Iterator[tuple[str, Tensor]]:
    """Reads the file by hand, because numpy has no bfloat16 for the safetensors package to return."""
    raw = memoryview(path.read_bytes())
    data_start = HEADER_LENGTH_BYTES + int.from_bytes(raw[:HEADER_LENGTH_BYTES], "little")
    header: Json = json.loads(bytes(raw[HEADER_LENGTH_BYTES:data_start]))
    header.pop("__metadata__", None)
    for name, entry in header.items():
        if entry["dtype"] != "BF16":
            raise SystemExit(f"{path}: {name} is {entry['dtype']}, and only BF16 can be converted")
        start, end = entry["data_offsets"]
        halves = np.frombuffer(raw[data_start + start : data_start + end], "<u2")
        # A bfloat16 is the upper half of a float32.
        yield name, (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])


def interleave_rotary(weights: Tensor, heads: int) -> Tensor:
    """Hugging Face keeps the two halves of each rotary pair apart; ggml wants them side by side."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def add_architecture(writer: gguf.GGUFWriter, config: Json) -> None:
    writer.add_name("SmolLM2-135M-Instruct")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])


def add_tokenizer(writer: gguf.GGUFWriter, source: Path, config: Json) -> None:
    tokenizer = read_json(source / "tokenizer.json")
    ids: dict[str, int] = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.__getitem__)
    special = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    kinds = [gguf.TokenType.CONTROL if ids[token] in special else gguf.TokenType.NORMAL for token in tokens]
    merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in tokenizer["model"]["merges"]]

    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges(merges)
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_pad_token_id(config["pad_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(read_json(source / "tokenizer_config.json")["chat_template"])


def add_tensors(writer: gguf.GGUFWriter, source: Path, config: Json) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in read_tensors(source / "model.safetensors"):
        gguf_name = names.get_name(name, try_suffixes=(".weight",))
        if gguf_name is None:
            raise SystemExit(f"{source}: {name} is not a tensor of a Llama model")
        if "q_proj" in name:
            weights = interleave_rotary(weights, config["num_attention_heads"])
        elif "k_proj" in name:
            weights = interleave_rotary(weights, config["num_key_value_heads"])
        # llama.cpp computes norms in float32, so only matrices are halved.
        writer.add_tensor(gguf_name, weights.astype(np.float16) if weights.ndim == 2 else weights)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="the folder with the downloaded model")
    parser.add_argument("output", type=Path, help="the GGUF file to write")
    arguments = parser.parse_args()

    config = read_json(arguments.source / "config.json")
    writer = gguf.GGUFWriter(arguments.output, "llama")
    add_architecture(writer, config)
    add_tokenizer(writer, arguments.source, config)
    add_tensors(writer, arguments.source, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
