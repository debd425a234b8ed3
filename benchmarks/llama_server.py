"""Export a Llama generator to GGUF, and serve it with llama.cpp on loopback."""

import json
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import gguf
import requests

import sagkit


def _write_vocabulary(writer: gguf.GGUFWriter, generator: sagkit.Generator) -> None:
    tokenizer = generator.tokenizer.pretrained
    saved = json.loads(tokenizer.backend_tokenizer.to_str())
    special = {token["id"] for token in saved["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm" if "Digits" in str(saved["pre_tokenizer"]) else "gpt-2")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(range(len(tokenizer))))
    kinds = gguf.TokenType.NORMAL, gguf.TokenType.CONTROL
    writer.add_token_types([kinds[number in special] for number in range(len(tokenizer))])
    writer.add_token_merges([" ".join(pair) for pair in saved["model"]["merges"]])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(bool(generator.tokenizer.start))
    writer.add_chat_template(tokenizer.chat_template)


def write_gguf(generator: sagkit.Generator, path: Path) -> None:
    config, writer = generator.model.config, gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    _write_vocabulary(writer, generator)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in generator.model.named_parameters():
        weight = parameter.detach().float().cpu()
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp's RoPE pairs neighbours, not halves.
            weight = weight.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weight.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _is_ready(url: str) -> bool:
    with suppress(requests.ConnectionError):
        return requests.get(f"{url}/health", timeout=60).ok
    return False


@contextmanager
def served(
    generator: sagkit.Generator, slots: int, *flags: str, quantization: str = "F32", folder: Path | None = None
) -> Iterator[str]:
    """Yields the server's address. A `folder` keeps the exported model for the next call."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    context = slots * (generator.max_input_tokens + generator.max_output_tokens)
    threads = os.environ.get("OMP_NUM_THREADS", len(os.sched_getaffinity(0)))
    with TemporaryDirectory() as scratch, Path(scratch, "log").open("w") as log:
        if not (file := Path(folder or scratch, f"{quantization}.gguf")).exists():
            write_gguf(generator, exported := file.with_stem("F32"))
            if file != exported:
                subprocess.run(["llama-quantize", exported, file, quantization], check=True, stdout=log, stderr=log)
        options = f"--host 127.0.0.1 --port {port} --parallel {slots} --ctx-size {context} --threads {threads} --jinja"
        with subprocess.Popen(["llama-server", "--model", file, *options.split(), *flags], stderr=log) as process:
            try:
                while not _is_ready(url := f"http://127.0.0.1:{port}"):
                    if process.poll() is not None:
                        raise RuntimeError(Path(log.name).read_text()[-2000:])
                    time.sleep(0.1)
                yield f"{url}/v1"
            finally:
                process.kill()
