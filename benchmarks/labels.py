"""LCS labels and masks, against Algorithm 2 of the ISAGWR paper in Python.

    python benchmarks/labels.py magic-small conala hearthstone

The drafts are the training rows' retrieved code. Both sides go from text to labels and the spans to mask.
Each of five rounds times sagkit on all rows, then the peer on a fifth of them. The median ratio counts.
"""

import statistics

from measuring import arguments, real_data, timed

import sagkit
from sagkit.data.schema.rows import column
from sagkit.languages.alignment import align
from sagkit.languages.masks import mask_spans
from sagkit.languages.tokens import lexical_tokens

ROUNDS = 5


def algorithm_2(draft: str, answer: str) -> tuple[list[int], list[tuple[int, int]]]:
    """The paper's table, a row at a time and without calls in the inner loop, and then the walk back through it."""
    first, second = lexical_tokens(draft), lexical_tokens(answer)
    table = [[0] * (len(second) + 1)]
    for token in first:
        row, left = [0], 0
        for other, corner, above in zip(second, table[-1], table[-1][1:], strict=False):
            left = corner + 1 if token == other else above if above > left else left
            row.append(left)
        table.append(row)
    labels, i, j = [0] * len(first), len(first), len(second)
    while i and j:
        if first[i - 1] == second[j - 1]:
            labels[i - 1], i, j = 1, i - 1, j - 1
        elif table[i - 1][j] >= table[i][j - 1]:
            i -= 1
        else:
            j -= 1
    return labels, mask_spans(draft, labels)


def as_printed(draft: str, answer: str) -> int:
    """The paper's lines as they stand. They give only the length."""
    x, y = lexical_tokens(draft), lexical_tokens(answer)
    table = [[0] * (len(y) + 1) for _ in range(len(x) + 1)]
    for i in range(len(x) + 1):
        for j in range(len(y) + 1):
            if i == 0 or j == 0:
                table[i][j] = 0
            elif x[i - 1] == y[j - 1]:
                table[i][j] = table[i - 1][j - 1] + 1
            else:
                table[i][j] = max(table[i - 1][j], table[i][j - 1])
    return table[-1][-1]


def compare(name: str, drafts: list[str], answers: list[str]) -> None:
    references, ratios, seconds = [[answer] for answer in answers], {as_printed: [], algorithm_2: []}, []
    # In code with blocks sagkit also compares indentation, which the paper does not. On one line there is none.
    on_one_line = align([" ".join(draft.split()) for draft in drafts], [[" ".join(text.split())] for text in answers])
    our_lengths = list(map(sum, on_one_line.labels.to_pylist()))
    for number in range(ROUNDS):
        for peer, own in ratios.items():
            ours = timed(align, drafts, references)[0]
            theirs, results = timed(list, map(peer, drafts[number::ROUNDS], answers[number::ROUNDS]))
            lengths = results if peer is as_printed else [sum(labels) for labels, _ in results]
            assert lengths == our_lengths[number::ROUNDS]
            own.append(theirs / len(results) / (ours / len(drafts)))
            seconds.append(ours)
    printed, tuned = map(statistics.median, ratios.values())
    print(
        f"{name}: {len(drafts):,} rows at {1e6 * statistics.median(seconds) / len(drafts):.0f} microseconds each, "
        f"{printed:.0f} times Algorithm 2 as printed and {tuned:.0f} times it tuned"
    )


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("data", nargs="+")
    given = parser.parse_args()
    for name in given.data:
        rows = sagkit.Rag()(real_data(name, given.folder))["train"]
        compare(name, column(rows, "draft"), column(rows, "target"))
