import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from sagkit import SagkitError
from sagkit.languages.alignment import align, lcs_labels
from sagkit.languages.masks import mask_spans, masked_text, unmasked_parts
from sagkit.languages.tokens import lexical_tokens

CODE = st.text("ab(), \n\té", max_size=40)


def lcs_length(first, second):
    row = [0] * (len(second) + 1)
    for token in first:
        above, row = row, [0]
        for at, other in enumerate(second):
            row.append(above[at] + 1 if token == other else max(above[at + 1], row[-1]))
    return row[-1]


@given(CODE, CODE)
def test_the_ones_are_a_longest_common_subsequence(draft, answer):
    tokens, wanted = lexical_tokens(draft), lexical_tokens(answer)
    kept = [token for token, label in zip(tokens, lcs_labels(draft, [answer]), strict=True) if label]
    assert len(kept) == lcs_length(tokens, wanted) == lcs_length(kept, wanted)


@given(CODE, CODE)
def test_masks_cover_the_zeros_and_nothing_else_changes(draft, answer):
    labels = lcs_labels(draft, [answer])
    spans = mask_spans(draft, labels)
    parts, hidden = unmasked_parts(draft, spans), [draft[start:end] for start, end in spans]
    assert "".join(part + text for part, text in zip(parts, [*hidden, ""], strict=True)) == draft
    assert sum(len(lexical_tokens(text)) for text in hidden) == labels.count(0)
    assert all(part.strip() for part in parts[1:-1])


WIDE = st.text(st.sampled_from("ab_1( \n\x1c\x85é²—\u3000😀\u0301字") | st.characters(codec="utf-8"), max_size=12)


@given(st.lists(st.tuples(WIDE, st.lists(WIDE, min_size=1, max_size=3)), max_size=6))
@example([(f"f({number}, é)", [f"f({number % 7}, e)"]) for number in range(1000)])
def test_many_drafts_at_once_get_what_each_gets_alone(rows):
    found = align([draft for draft, _ in rows], [references for _, references in rows])
    labels = [lcs_labels(*row) for row in rows]
    assert found.tokens.to_pylist() == [lexical_tokens(draft) for draft, _ in rows]
    assert found.labels.to_pylist() == labels
    spans = [mask_spans(draft, own) for (draft, _), own in zip(rows, labels, strict=True)]
    assert [list(map(tuple, own)) for own in found.spans.to_pylist()] == spans


@pytest.mark.parametrize(
    ("draft", "references", "masked"),
    [
        ("def f int x :", ["def f ( ) :"], "def f <mask> :"),
        ("if a:\n    foo(1)\n", ["if a:\n  bar(1)"], "if a:\n    <mask>(1)\n"),
        ("f(a)", ["f(a, b)"], "f(a)"),
        ("f(a, c)", ["g(a, c, d, e, f, g)", "f(a, b)"], "f(a, <mask>)"),
        ("", ["x"], ""),
    ],
)
def test_masked_drafts(draft, references, masked):
    assert masked_text(draft, mask_spans(draft, lcs_labels(draft, references))) == masked


def test_a_pair_too_long_to_align_is_refused():
    with pytest.raises(SagkitError, match="too long to align"):
        lcs_labels("(" * 70_000, [")" * 70_000])


def test_a_line_in_the_wrong_block_is_marked_and_another_width_is_not():
    answer = "for x in xs:\n    t += x\nprint(t)"
    draft = answer.replace("print", "    print")
    assert [draft[start:end] for start, end in mask_spans(draft, lcs_labels(draft, [answer]))] == ["print"]
    assert all(lcs_labels(answer.replace("    ", "\t"), [answer]))
    assert all(lcs_labels("case 1:\n  f();\n  g();\n", ["case 1:\n  f();\ng();\n"]))
