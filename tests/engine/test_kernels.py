"""The CPU kernels, int8 and prefix sharing, against torch and transformers."""

import copy
import os
import subprocess
import sys

import pytest
import torch
import transformers

from sagkit import SagkitError, load_generator
from sagkit.engine import logits as engine_logits
from sagkit.engine.causal import CausalNetwork, has_kernels
from sagkit.engine.families import set_fast_path
from sagkit.engine.int8 import _best_product
from sagkit.engine.linear import frozen
from sagkit.engine.sampling import Sampler
from sagkit.engine.tree_search import tree_search
from sagkit.execution.verdicts import Verdict
from sagkit.generators.drafter import Sampling
from sagkit.generators.prompts import Prompt
from sagkit.generators.rewriting import Edit, PromptCompletion, rewrite, score_tokens
from sagkit.inference.cached_models import CachedDrafter
from sagkit.inference.proposers.resampling import Resampling
from sagkit.inference.search import run_search
from sagkit.models.device import IS_X86, get_device
from sagkit.trainers.setup.settings import RunSettings

ROWS = [{"source": source} for source in ("b", "add a and b", "sort the list by its second item " * 7)]
on_x86 = pytest.mark.skipif(not IS_X86 or get_device().type != "cpu", reason="the kernels run on an x86 CPU")


@pytest.fixture(scope="module")
def wide(causal, built_once):
    """Gives a generator whose widths suit the kernels, and whose outputs cross a block of the cache."""

    def load(family="llama", **options):
        def build(folder):
            transformers.AutoTokenizer.from_pretrained(causal(family)).save_pretrained(folder)
            config = transformers.AutoConfig.from_pretrained(causal(family))
            config.update({"hidden_size": 192, "intermediate_size": 128, "head_dim": 128 if family == "qwen3" else 64})
            config.update({"num_attention_heads": 6 if family == "llama" else 2, "max_position_embeddings": 512})
            torch.manual_seed(0)
            model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32)
            for weight in model.parameters():  # Norms and biases start as ones and zeros, which would hide a fault.
                weight.data += torch.randn_like(weight) * 0.2 * (weight.ndim == 1)
            model.save_pretrained(folder)

        return load_generator(built_once(f"wide-{family}", build), max_output_tokens=70, **options)

    return load


def through_transformers(generator):
    plain = copy.deepcopy(generator)
    set_fast_path(plain.model, False)
    return plain


@on_x86
@pytest.mark.parametrize("family", ["llama", "qwen2", "qwen3"])
def test_the_kernels_write_what_transformers_does(wide, family):
    generator = wide(family)
    assert generator.has_fast_path and has_kernels(generator.model)
    plain, options = through_transformers(generator), {"temperature": 0.3, "candidates": 4}
    drafts = generator.generate(ROWS)
    assert drafts == plain.generate(ROWS)
    assert generator.generate(ROWS, **options) == plain.generate(ROWS, **options)
    edits = [Edit(Prompt(row["source"]), draft.text, 3, 70) for row, draft in zip(ROWS, drafts, strict=True)]
    assert rewrite(generator, edits) == rewrite(plain, edits)


@on_x86
def test_a_search_forks_the_kernels_cache(wide, monkeypatch):
    class Forking:
        """Keeps the second and the first choice of the last hypothesis, so that each step copies keys."""

        def __init__(self, _):
            self.seen = []

        def advance(self, choices):
            self.seen += [score for tokens in choices for _, score in tokens[:2]]
            return [(0, choices[0][1][0]), (0, choices[0][0][0])]

    def scores():
        generator = wide()
        rows = [prompt.ids for prompt in generator.inputs(ROWS)]
        return [score for own in tree_search(generator.model, rows, Forking, torch.float32, 2, 9) for score in own.seen]

    ours = scores()
    monkeypatch.setenv("SAGKIT_KERNELS", "0")
    assert ours == pytest.approx(scores(), abs=1e-3)


@on_x86
@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_lower_precisions_stay_close_to_fp32(wide, precision):
    drafts = [PromptCompletion(Prompt(row["source"]), "if a:\n    r = a + b\n" * 6) for row in ROWS]
    exact, rounded = (
        torch.cat([own.log_probabilities for own in score_tokens(generator, drafts)])
        for generator in (through_transformers(wide()), wide(precision=precision))
    )
    # Without VNNI the weights have 7 bits, so their rounding step is twice as large.
    step = 127 / _best_product()[1] if precision == "int8" else 1
    assert 0 < (rounded - exact).abs().mean() < 0.06 * step * exact.std()


@on_x86
def test_int8_does_not_depend_on_the_batch_and_has_its_own_cache_key(wide):
    generator, options = wide(precision="int8"), {"temperature": 0.5, "candidates": 3}
    alone = [output for row in ROWS for output in generator.generate([row], **options)]
    assert generator.generate(ROWS, **options) == alone
    assert generator.fingerprint() != wide().fingerprint()


@on_x86
def test_int8_keeps_small_channels_beside_an_outlier():
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(100, 30).requires_grad_(False), torch.randn(7, 100)
    inputs[:, 5], layer.weight[:, 5], inputs[0] = 200, 0, 0
    exact, step = layer(inputs), 200 / 127
    unrotated = layer((inputs / step).round() * step)
    [ours] = frozen(torch.int8, layer)(inputs)
    # What is left is the weights' rounding, which the outlier multiplies.
    assert (ours - exact).norm() < 0.7 * (unrotated - exact).norm()
    torch.testing.assert_close(ours[0], layer.bias)


@on_x86
def test_int8_does_not_overflow_without_vnni():
    script = """import torch
from sagkit.engine.int8 import Int8Linear
spike = torch.eye(1, 64).expand(32, -1)  # Its rotation has the largest code in every channel.
torch.testing.assert_close(Int8Linear(spike, None)(spike), torch.ones(32, 32))"""
    limits = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}
    subprocess.run([sys.executable, "-c", script], env=os.environ | limits, check=True)


@on_x86
@pytest.mark.parametrize("tokens", [1, 6, 29])
def test_the_int8_product_is_exact(tokens):
    kind, largest = _best_product()
    weight, codes = torch.randint(-largest, largest + 1, (130, 192)), torch.randint(256, (tokens, 192))
    scales, token_scales = torch.rand(130), torch.rand(tokens)
    ours = kind(weight.to(torch.int8), scales)(codes.to(torch.uint8), token_scales)
    torch.testing.assert_close(ours, ((codes - 128) @ weight.T) * scales * token_scales[:, None])


@pytest.mark.gpu
@pytest.mark.parametrize("beams", [1, 2])
def test_int8_drafts_what_an_encoder_decoder_is_sure_of(trained, beams):
    rows = trained.data["train"].select(range(40))
    ours, exact = (
        own.generate(rows, beams=beams) for own in (load_generator(trained.path, precision="int8"), trained.generator)
    )
    assert sum(map(tuple.__eq__, ours, exact)) >= 36


@pytest.mark.gpu
def test_int8_gives_way_where_it_cannot_run_and_never_trains(causal, capsys):
    int8, auto = (load_generator(causal("gpt2"), max_output_tokens=8, precision=own) for own in ("int8", "auto"))
    assert int8.generate(ROWS[:1]) == auto.generate(ROWS[:1]) and int8.fingerprint() == auto.fingerprint()
    assert capsys.readouterr().err.count("The precision int8 needs") == 1
    assert RunSettings.checked({"inference_precision": "int8"}).inference_precision == "int8"
    with pytest.raises(SagkitError, match="precision"):
        RunSettings.checked({"precision": "int8"})


@pytest.mark.skipif(get_device().type != "cpu", reason="only a CPU shares prefixes")
def test_samples_that_agree_take_one_forward_pass(causal, monkeypatch):
    generator, tokens, step = load_generator(causal("llama"), max_output_tokens=12), [], CausalNetwork.step
    monkeypatch.setattr(CausalNetwork, "step", lambda *given: tokens.append(int(given[2].real.sum())) or step(*given))
    [greedy] = generator.generate(ROWS[1:2])
    alone = tokens.copy()
    tokens.clear()
    assert generator.generate(ROWS[1:2], temperature=0.001, candidates=8) == [greedy] * 8
    assert sum(tokens) <= sum(alone)


@on_x86
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_kernels_for_logits_agree_with_torch(dtype, monkeypatch):
    torch.manual_seed(0)
    logits, labels = (torch.randn(40, 2**14) * 6).to(dtype), torch.randint(2**14, (40,))
    logits[0, 100:], logits[1, [70, 75, 9000]], labels[:2] = -torch.inf, 99, torch.tensor([-100, 75])
    draws, sources = torch.rand(200), torch.randint(40, (200,))
    assert engine_logits.suits_kernels(logits)

    def results():
        loss = engine_logits.summed_cross_entropy(own := logits.clone().requires_grad_(), labels)
        sampled = Sampler(0.7, 1, []).choose(logits, draws, sources)
        return engine_logits.likeliest(logits), sampled, loss, torch.autograd.grad(loss / 2, own)

    ours = results()
    monkeypatch.setenv("SAGKIT_KERNELS", "0")
    torch.testing.assert_close(ours, results())


@pytest.mark.skipif(get_device().type != "cpu", reason="only a CPU shares prefixes")
def test_a_search_draws_ahead_and_tries_the_same_samples(causal, monkeypatch):
    class Failing:
        def has_tests(self, row):
            return True

        def verify(self, answers):
            return [Verdict("wrong_answer")] * len(answers)

    generator, sizes = load_generator(causal("llama"), max_output_tokens=8), []
    expected = [output.text for output in generator.generate(ROWS[:1], candidates=11)]
    monkeypatch.setattr(
        generator, "draft", lambda *given, own=generator.draft: sizes.append(len(given[0])) or own(*given)
    )
    drafter = CachedDrafter(generator)
    proposer = Resampling(drafter, Failing(), Sampling().with_temperature(), 11)
    [search] = run_search(drafter, [Prompt(ROWS[0]["source"])], Sampling(), proposer, Failing())
    assert [candidate.code for candidate in search.candidates[1:]] == expected
    assert sizes == [1, 1, 8, 2]


def test_a_misspelt_precision_is_refused_where_it_is_used(causal_run, monkeypatch):
    monkeypatch.setattr(causal_run.generator, "precision", "INT8")
    with pytest.raises(SagkitError, match="There is no precision 'INT8'"):
        causal_run.generator.generate([{"source": "add a and b"}])
