"""Other engines that draft with a decoder-only generator's weights, each behind one function from rows to texts.

Converting and loading a model are not timed. Every engine gets the token ids that sagkit would read, and all the cores.
"""

import os
import subprocess
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import requests
import torch
from drafting import Rows, warm_peer, with_generate
from llama_server import served

import sagkit
from sagkit.generators.drafter import Drafter, Output, Sampling
from sagkit.generators.prompts import Prompt

# Takes rows and gives each one's `candidates` in turn. A `top_k` setting lets a peer sample from only that many tokens.
Engine = Callable[[Rows, Sampling], list[str]]
os.environ["CI"] = "true"  # OpenVINO and NNCF then send no telemetry.


def _ids(generator: sagkit.Generator, rows: Rows) -> list[list[int]]:
    return [list(prompt.ids) for prompt in generator.inputs(rows)]


def _texts(generator: sagkit.Generator, outputs: Sequence[Sequence[int]]) -> list[str]:
    limit, ends = generator.max_output_tokens, generator.end_tokens
    return generator.tokenizer.decode_all([[token for token in ids[:limit] if token not in ends] for ids in outputs])


def _saved(generator: sagkit.Generator, folder: Path) -> str:
    if not (saved := folder / "transformers").exists():
        generator.save(saved)
    return str(saved)


@contextmanager
def llama_cpp(generator: sagkit.Generator, folder: Path, slots: int, flags: str, top_k: int = 0) -> Iterator[Engine]:
    with served(generator, slots, *flags.split(), quantization="Q8_0", folder=folder) as url:

        def draft(rows: Rows, sampling: Sampling) -> list[str]:
            samples = sampling.candidates
            options = {"n_predict": generator.max_output_tokens, "n_cmpl": samples, "top_p": 1, "min_p": 0, "seed": 0}
            options |= {"temperature": sampling.temperature, "top_k": top_k if sampling.temperature else 1}

            def complete(ids: list[int]) -> list[str]:
                reply = requests.post(url.replace("/v1", "/completion"), json={"prompt": ids, **options}, timeout=3600)
                reply.raise_for_status()
                return [choice["content"] for choice in (reply.json() if samples > 1 else [reply.json()])]

            with ThreadPoolExecutor(slots // samples + 1) as pool:
                return [text for texts in pool.map(complete, _ids(generator, rows)) for text in texts]

        yield draft


@contextmanager
def ctranslate2(
    generator: sagkit.Generator, folder: Path, batch: int, workers: int = 1, top_k: int = 0
) -> Iterator[Engine]:
    import ctranslate2 as library

    if not (converted := folder / "ctranslate2").exists():
        library.converters.TransformersConverter(_saved(generator, folder)).convert(str(converted), quantization="int8")
    threads, pieces = torch.get_num_threads(), generator.tokenizer.pretrained
    shares = {"inter_threads": workers, "intra_threads": max(1, threads // workers)}
    model = library.Generator(str(converted), compute_type="int8", **shares)

    def draft(rows: Rows, sampling: Sampling) -> list[str]:
        prompts = list(map(pieces.convert_ids_to_tokens, _ids(generator, rows)))
        options = {"sampling_temperature": sampling.temperature, "sampling_topk": top_k} if sampling.temperature else {}
        # It sorts the rows by length itself.
        results = model.generate_batch(
            prompts,
            max_batch_size=batch,
            num_hypotheses=sampling.candidates,
            max_length=generator.max_output_tokens,
            include_prompt_in_result=False,
            **options,
        )
        return _texts(generator, [ids for result in results for ids in result.sequences_ids])

    yield draft
    torch.set_num_threads(threads)  # CTranslate2 sets the thread count of the OpenMP that it shares with torch.


@contextmanager
def openvino(
    generator: sagkit.Generator,
    folder: Path,
    batch_tokens: int,
    properties: dict[str, Any],
    lookup: int = 0,
    top_k: int = 0,
) -> Iterator[Engine]:
    """OpenVINO GenAI's continuous batching. With `lookup`, it speculates on that many tokens from the prompt."""
    import openvino_genai as genai
    from openvino import Tensor

    if not (converted := folder / "openvino").exists():
        export = "optimum-cli export openvino --task text-generation-with-past --weight-format int8 --model"
        command, offline = [*export.split(), _saved(generator, folder), converted], {"HF_HUB_OFFLINE": "1"}
        subprocess.run(command, check=True, capture_output=True, env=os.environ | offline)
    scheduler = genai.SchedulerConfig()
    scheduler.cache_size, scheduler.max_num_batched_tokens = 4, batch_tokens
    properties = {"INFERENCE_NUM_THREADS": torch.get_num_threads(), **properties}
    properties |= {"prompt_lookup": True} if lookup else {}
    pipeline = genai.ContinuousBatchingPipeline(converted, scheduler, "CPU", properties)

    def draft(rows: Rows, sampling: Sampling) -> list[str]:
        options: dict[str, Any] = {"num_assistant_tokens": lookup, "max_ngram_size": 3} if lookup else {}
        if sampling.temperature:
            options |= {"do_sample": True, "temperature": sampling.temperature}
            options |= {"num_return_sequences": sampling.candidates} | ({"top_k": top_k} if top_k else {})
        options |= {"max_new_tokens": generator.max_output_tokens, "stop_token_ids": set(generator.end_tokens)}
        prompts = [Tensor(np.array([ids], np.int64)) for ids in _ids(generator, rows)]
        configs = [genai.GenerationConfig(rng_seed=sampling.seed + at, **options) for at in range(len(prompts))]
        results = pipeline.generate(prompts, configs)
        return _texts(generator, [ids for result in results for ids in result.m_generation_ids])

    yield draft


@contextmanager
def generate(generator: sagkit.Generator, _: Path, batch: int, top_k: int = 0) -> Iterator[Engine]:
    """transformers' own decoding, in the generator's precision."""
    model = warm_peer(generator, [{"source": "a"}])

    def draft(rows: Rows, sampling: Sampling) -> list[str]:
        options = {"do_sample": True, "temperature": sampling.temperature, "top_k": top_k}
        options["num_return_sequences"] = sampling.candidates
        return with_generate(generator, model, rows, batch, **(options if sampling.temperature else {}))

    yield draft


class EngineDrafter(Drafter):
    """An engine as `Sag`'s model, which stands in for a server with no HTTP to pay for."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def draft(self, prompts: Sequence[Prompt], sampling: Sampling) -> list[Output]:
        rows = [{"source": prompt.source} for prompt in prompts]
        seeded = sampling.model_copy(update={"seed": sampling.seed_of(prompts[0]) % 2**31, "candidates": 1})
        return [Output(text, input_cut=False, output_cut=False) for text in self._engine(rows, seeded)]

    def fingerprint(self) -> str:
        return repr(self._engine)


PEERS = {"llama.cpp": llama_cpp, "CTranslate2": ctranslate2, "OpenVINO": openvino, "generate": generate}
